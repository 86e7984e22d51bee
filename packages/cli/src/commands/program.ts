// `trueup` is a list of commands, each in a file that exports `define`. A run loads only the file of the command that was
// typed. A command reads its flags, calls the server through api/, and prints what views/ makes of the reply. Only
// `server`, `demo` and `local` run other packages' code, and they load it when they need it.

import type { Command } from 'commander';
import { examples } from '../command-line/options.ts';
import { bareProgram } from '../command-line/run-program.ts';

/** `wholeProgram` is for a command that describes all the others. */
type Define = (command: Command, wholeProgram: () => Promise<Command>) => void;
type Entry = [name: string, summary: string, load: () => Promise<{ define: Define }>];

/** A new command is one file under commands/ that exports `define`, and one line here. */
const commandGroups: Record<string, Entry[]> = {
  'Getting started': [
    ['demo', 'Run a server and three hosts here, to try things on.', () => import('./demo/demo.ts')],
    ['init', 'Write a small working site.', () => import('./changes/init.ts')],
    ['import', 'Turn an Ansible inventory into a site.', () => import('./changes/import.ts')],
    ['login', "Store a server's address and token.", () => import('./access/login.ts')],
    ['doctor', 'Check the login and the servers, and say what to do.', () => import('./access/doctor.ts')],
    ['completion', 'Print the completion script for a shell.', () => import('./completion.ts')],
  ],
  'Making changes': [
    ['validate', 'Check a site. Needs no server.', () => import('./changes/validate.ts')],
    ['plan', 'Ask the hosts what a site would change.', () => import('./changes/plan.ts')],
    ['apply', 'Plan a site, ask, and send it to the fleet.', () => import('./changes/apply.ts')],
    ['rollout', 'Show, promote, pause, resume or abort a rollout.', () => import('./changes/rollout.ts')],
    ['rollback', 'Undo the latest apply, or go back to a revision.', () => import('./changes/rollback.ts')],
    ['local', 'Apply a site to this machine, once, with no server.', () => import('./local/local.ts')],
  ],
  'Running things once': [
    ['run', 'Run a command or a task on chosen hosts.', () => import('./runs/run.ts')],
    ['runs', 'List, show, watch and cancel runs.', () => import('./runs/runs.ts')],
    ['tasks', "List the site's tasks.", () => import('./runs/tasks.ts')],
  ],
  'Watching the fleet': [
    ['status', 'Show the state of every host.', () => import('./fleet/status.ts')],
    ['dashboard', 'Print a link that opens the dashboard signed in.', () => import('./fleet/dashboard.ts')],
    ['drift', 'Show what differs now, and what was repaired.', () => import('./fleet/drift.ts')],
    ['blocked', "List the policies that can't go to a host yet.", () => import('./fleet/blocked.ts')],
    ['history', 'Show who applied what, and how it ended.', () => import('./fleet/history.ts')],
    ['events', 'List or follow what happens in the fleet.', () => import('./fleet/events.ts')],
    ['output', "Show the site's outputs.", () => import('./fleet/output.ts')],
    ['explain', "Say where a host's values and resources came from.", () => import('./fleet/explain.ts')],
  ],
  'Managing hosts': [
    ['hosts', 'Find, inspect, label, pause and remove hosts.', () => import('./fleet/hosts.ts')],
    ['join-token', 'Make the tokens with which hosts enrol.', () => import('./fleet/join-token.ts')],
    ['store', "Read and write a host's store.", () => import('./fleet/store.ts')],
  ],
  'Access and secrets': [
    ['secret', 'Set, list and delete the values that secret() reads.', () => import('./access/secret.ts')],
    ['token', 'Make, list and revoke API tokens.', () => import('./access/token.ts')],
    ['namespace', 'Make namespaces, and give hosts to them.', () => import('./access/namespace.ts')],
    ['ca', "Rotate the fleet's certificate authority.", () => import('./access/ca.ts')],
    ['audit', 'Show or export who asked for which change.', () => import('./access/audit.ts')],
  ],
  'Running a server': [
    ['server', 'Run the control server.', () => import('./server/server.ts')],
    ['backup', 'Save a running server to a file.', () => import('./server/backup.ts')],
    ['restore', 'Make a data folder from a backup.', () => import('./server/restore.ts')],
    ['move-store', 'Move a SQLite store to PostgreSQL.', () => import('./server/move-store.ts')],
    ['prune', 'Remove now what is past its retention.', () => import('./server/prune.ts')],
    ['webhook', 'Send failures, drift and rollouts to other systems.', () => import('./server/webhook.ts')],
  ],
};

const helpCommand = ['help [command]', 'Show help for a command.'] as const;

const closingHelp = `
The server is the one in the file that TRUEUP_CONFIG names, else the one that "trueup login" stored.
"trueup COMMAND --help" says more about a command.`;

/** Every command gets its name and summary. Only those that are `wanted` have their code loaded. */
export async function buildProgram(wanted: (name: string) => boolean): Promise<Command> {
  const program = bareProgram().addHelpText(
    'after',
    examples('trueup demo', 'trueup init site', 'trueup apply site --wait') + closingHelp,
  );

  for (const [heading, entries] of Object.entries(commandGroups)) {
    for (const [name, summary, load] of entries) {
      const command = program.command(name).summary(summary).description(summary).helpGroup(`${heading}:`);
      if (wanted(name)) (await load()).define(command, () => buildProgram(() => true));
      if (command.commands.length > 0) command.helpCommand(...helpCommand);
    }
  }
  return program.commandsGroup('Getting started:').helpCommand(...helpCommand);
}
