// Fails when an import points the wrong way, or closes a cycle. docs/architecture.md explains the layout.
import { importProblems, type Rules } from './imports/check.ts';
import { readImports } from './imports/read-imports.ts';

const order = (folders: string): string[] => folders.trim().split(/\s+/);

const rules: Rules = {
  packages: {
    shared: [],
    language: ['shared'],
    server: ['language', 'shared'],
    agent: ['shared'],
    cli: ['language', 'shared'],
    dashboard: ['shared'],
  },
  composers: /^packages\/cli\/src\/commands\/(server|demo|local)(\.ts$|\/)/,
  layers: {
    'packages/server/src': order(`
      admin gateway http
      backup retention observability webhooks
      sessions checkpoints tasks runs changes renames namespaces access inputs reboots rollouts drains hosts reconcile
      activity catalogs cluster compiler trust
      store model common`),
    'packages/agent/src': order(`
      commands doctor control installer facts link identity transport
      engine journal watchers providers host`),
    'packages/agent/src/engine': order('tasks run schedule state plan'),
    'packages/language/src': order('settle compile render check free-text parse schema inventory templates yaml site'),
    'packages/cli/src': order('commands changes runs ansible sites views api command-line terminal'),
    'packages/dashboard/src': order('shell host fleet changes runs activity reference styles components api'),
    'packages/shared/src': order('doctor outbound api protocol resources facts'),
  },
  bans: [
    {
      library: /^(kysely|pg|better-sqlite3)(\/|$)/,
      files: /^packages\/(?!server\/src\/store\/)/,
      reason: 'the store owns all SQL',
    },
    {
      library: /^node:(fs|child_process|worker_threads|net|https?|os|timers)(\/|$)/,
      files: /^packages\/language\//,
      reason: 'the language is pure',
    },
    {
      library: /^@trueup\/shared\/outbound\//,
      files: /^packages\/(language|dashboard)\//,
      reason: 'it opens sockets',
    },
  ],
};

const problems = importProblems(readImports(), rules);
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
