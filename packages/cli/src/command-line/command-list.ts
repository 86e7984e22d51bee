import type { Command } from 'commander';

type Entry = [name: string, summary: string, load: () => Promise<{ define(command: Command): void }>];

/** A new command is one file under commands/ that exports `define`, and one line here. */
export const commandGroups: Record<string, Entry[]> = {
  'Getting started': [
    ['demo', 'Run a server and three hosts here, to try things on.', () => import('../commands/demo.ts')],
    ['init', 'Write a small working site.', () => import('../commands/init.ts')],
    ['import', 'Turn an Ansible inventory into a site.', () => import('../commands/import.ts')],
    ['login', "Store a server's address and token.", () => import('../commands/login.ts')],
    ['completion', 'Print the completion script for a shell.', () => import('../commands/completion.ts')],
  ],
  'Making changes': [
    ['validate', 'Check a site. Needs no server.', () => import('../commands/validate.ts')],
    ['plan', 'Ask the hosts what a site would change.', () => import('../commands/plan.ts')],
    ['apply', 'Plan a site, ask, and send it to the fleet.', () => import('../commands/apply.ts')],
    ['rollout', 'Show, pause, resume or abort a rollout.', () => import('../commands/rollout.ts')],
    ['rollback', 'Undo the latest apply, or go back to a revision.', () => import('../commands/rollback.ts')],
    ['local', 'Apply a site to this machine, once, with no server.', () => import('../commands/local.ts')],
  ],
  'Watching the fleet': [
    ['status', 'Show the state of every host.', () => import('../commands/status.ts')],
    ['dashboard', 'Print a link that opens the dashboard signed in.', () => import('../commands/dashboard.ts')],
    ['drift', 'Show what differs now, and what was repaired.', () => import('../commands/drift.ts')],
    ['blocked', "List the policies that can't go to a host yet.", () => import('../commands/blocked.ts')],
    ['history', 'Show who applied what, and how it ended.', () => import('../commands/history.ts')],
    ['events', 'List or follow what happens in the fleet.', () => import('../commands/events.ts')],
    ['output', "Show the site's outputs.", () => import('../commands/output.ts')],
    ['explain', "Say where a host's values and resources came from.", () => import('../commands/explain.ts')],
  ],
  'Managing hosts': [
    ['hosts', 'Find, inspect, label, pause and remove hosts.', () => import('../commands/hosts.ts')],
    ['join-token', 'Make the tokens with which hosts enrol.', () => import('../commands/join-token.ts')],
    ['store', "Read and write a host's store.", () => import('../commands/store.ts')],
  ],
  'Access and secrets': [
    ['secret', 'Set, list and delete the values that secret() reads.', () => import('../commands/secret.ts')],
    ['token', 'Make, list and revoke API tokens.', () => import('../commands/token.ts')],
    ['namespace', 'Make namespaces, and give hosts to them.', () => import('../commands/namespace.ts')],
    ['ca', "Rotate the fleet's certificate authority.", () => import('../commands/ca.ts')],
    ['audit', 'Show or export who asked for which change.', () => import('../commands/audit.ts')],
  ],
  'Running a server': [
    ['server', 'Run the control server.', () => import('../commands/server.ts')],
    ['backup', 'Save a running server to a file.', () => import('../commands/backup.ts')],
    ['restore', 'Make a data folder from a backup.', () => import('../commands/server/restore.ts')],
    ['move-store', 'Move a SQLite store to PostgreSQL.', () => import('../commands/server/move-store.ts')],
    ['prune', 'Remove now what is past its retention.', () => import('../commands/prune.ts')],
    ['webhook', 'Send failures, drift and rollouts to other systems.', () => import('../commands/webhook.ts')],
  ],
};
