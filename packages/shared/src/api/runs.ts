import Type, { type Static } from 'typebox';
import { StepReport } from '../protocol/runs.ts';
import { Count, Digest, Id, Name } from '../protocol/scalars.ts';
import { account, duration } from '../resources/fields.ts';
import { AnyJson, input, nextCursor, optionalText, paging, type Route, Timestamp } from './route.ts';

export const RunStatus = Type.Enum([
  'waiting',
  'running',
  'succeeded',
  'failed',
  'timed-out',
  'unknown',
  'skipped',
  'expired',
  'cancelled',
]);
export type RunStatus = Static<typeof RunStatus>;

export const RunHost = Type.Object({
  name: Type.String(),
  status: RunStatus,
  /** Why it waits, was skipped or failed, in one sentence. */
  message: Type.Optional(Type.String()),
  exitCode: Type.Union([Type.Integer(), Type.Null()]),
  /** Both are empty for a token that may not read them. */
  stdout: Type.String(),
  stderr: Type.String(),
  /** Only for a task. */
  steps: Type.Optional(Type.Array(StepReport)),
  /** The run has drained it, and it still is. */
  drained: Type.Optional(Type.Boolean()),
  startedAt: Type.Optional(Timestamp),
  endedAt: Type.Optional(Timestamp),
});
export type RunHost = Static<typeof RunHost>;

const CommandLine = Type.Union(
  [Type.String({ pattern: '^[^\\0]+$' }), Type.Array(Type.String({ pattern: '^[^\\0]*$' }), { minItems: 1 })],
  { description: 'Text for /bin/sh, or a list of arguments.' },
);
const Params = Type.Record(Type.String(), AnyJson);
const Share = (description: string) =>
  Type.Union([Type.Integer({ minimum: 0, maximum: 1e9 }), Type.String({ pattern: '^(100|[1-9]?[0-9])%$' })], {
    description,
  });

/** What a run does, and at what pace, with every default filled in. */
const RunTerms = {
  namespace: Type.String(),
  target: Type.String(),
  /** It has either a command or a task. */
  command: Type.Optional(CommandLine),
  user: Type.Optional(Type.String()),
  task: Type.Optional(Type.String()),
  params: Type.Optional(Params),
  /** The revision whose task it runs. */
  revision: Type.Optional(Count),
  /** In hosts. */
  batch: Count,
  maxFailed: Count,
  spread: Type.Optional(Type.String()),
  drain: Type.Boolean(),
  timeout: Type.String(),
  waitOffline: Type.Optional(Type.String()),
};

export const RunSummary = Type.Object({
  id: Type.String(),
  ...RunTerms,
  /** `succeeded` only if every host did. It is `running` until no host waits or runs, also after a cancel. */
  state: Type.Enum(['running', 'succeeded', 'failed', 'cancelled']),
  /** What it waits for, or why it stopped. */
  message: Type.Optional(Type.String()),
  /** The token's name, or `schedule`. */
  by: Type.String(),
  startedAt: Timestamp,
  endedAt: Type.Optional(Timestamp),
  /** No host begins after this. */
  expiresAt: Timestamp,
  /** Hosts by status. */
  counts: Type.Record(Type.String(), Count),
});
export type RunSummary = Static<typeof RunSummary>;

export const Run = Type.Object({
  ...RunSummary.properties,
  /** In name order. A page is shorter than its `limit` where the outputs are large. */
  hosts: Type.Array(RunHost),
  /** This token may not read what the hosts printed. */
  outputHidden: Type.Optional(Type.Boolean()),
  nextCursor,
});
export type Run = Static<typeof Run>;

export const RunRequest = input({
  target: Type.String({ pattern: '^[^\\0]+$', description: 'The hosts, written as in a policy.' }),
  command: Type.Optional(CommandLine),
  user: Type.Optional(account('With `command`: who runs it. Default: root.')),
  task: Type.Optional(Name),
  params: Type.Optional(Params),
  batch: Type.Optional(Share("Hosts at one time. Default: the task's, or all.")),
  maxFailed: Type.Optional(Share("Hosts that may fail before no other begins. Default: the task's, or all.")),
  timeout: Type.Optional(duration("For each host. Default: the task's, or 10m.")),
  waitOffline: Type.Optional(duration('How long to wait for offline hosts. Default: they are skipped.')),
  previewed: Type.Optional({ ...Digest, description: "A preview's `digest`. The run is refused if it would differ." }),
  key: Type.Optional({ ...Id, description: 'Chosen by the client. Repeating a request with it starts no second run.' }),
});
export type RunRequest = Static<typeof RunRequest>;

export const RunPreview = Type.Object({
  ...RunTerms,
  /** In name order. `skipped` says why one would not run it as things stand, and `waits` why it would have to wait. */
  hosts: Type.Array(
    Type.Object({ name: Type.String(), skipped: Type.Optional(Type.String()), waits: Type.Optional(Type.String()) }),
  ),
  /** The ids of a task's steps, as they are written. */
  steps: Type.Optional(Type.Array(Type.String())),
  /** Names the hosts and the task's revision. */
  digest: Digest,
});
export type RunPreview = Static<typeof RunPreview>;

export const runRoutes = {
  'POST /namespaces/:namespace/run-previews': {
    summary: 'Say where a run would happen, and on what terms. Nothing starts.',
    role: 'operator',
    forRunners: true,
    body: RunRequest,
    reply: RunPreview,
  },
  'POST /namespaces/:namespace/runs': {
    summary: 'Run a command or a task once, on the hosts that the target matches now.',
    role: 'operator',
    forRunners: true,
    body: RunRequest,
    reply: RunSummary,
  },
  'GET /runs': {
    summary: 'List runs, newest first.',
    role: 'viewer',
    forRunners: true,
    query: input({
      namespace: optionalText('Only runs of this namespace.'),
      task: optionalText('Only runs of this task.'),
      host: optionalText('Only runs that include this host.'),
      state: Type.Optional(RunSummary.properties.state),
      ...paging,
    }),
    reply: Type.Object({ runs: Type.Array(RunSummary), nextCursor }),
  },
  'GET /runs/:id': {
    summary: 'Show a run and its hosts.',
    role: 'viewer',
    forRunners: true,
    query: input({ status: Type.Optional(Type.Array(RunStatus)), host: optionalText('Only this host.'), ...paging }),
    reply: Run,
  },
  'GET /runs/:id/results': {
    summary: 'Follow a run: the results after a position, in the order in which they were stored.',
    role: 'viewer',
    forRunners: true,
    query: input({
      after: Type.Optional({ ...Count, description: 'The `position` of the reply before. Default: 0.' }),
      wait: Type.Optional(duration('How long to wait for a result, or for the run to end. Default: 0s.')),
    }),
    reply: Type.Object({
      run: RunSummary,
      /** A host comes again if a late result replaces its `unknown`. */
      hosts: Type.Array(RunHost),
      position: Count,
      /** The run has ended, and these are its last results. */
      done: Type.Boolean(),
    }),
  },
  'POST /runs/:id/cancel': {
    summary: 'Let no other host begin, and stop the commands that are running.',
    role: 'operator',
    forRunners: true,
    reply: RunSummary,
  },
} satisfies Record<string, Route>;
