import Type, { type Static } from 'typebox';
import { Change, ResourceRef } from '../protocol/report.ts';
import { Count } from '../protocol/scalars.ts';
import { duration } from '../resources/fields.ts';
import { CommandEntry, HostStatus } from './hosts.ts';
import { HistoryEntry, OpenRollout, PlannedRollout, Rollout, RolloutWait } from './rollouts.ts';
import { AnyJson, flag, input, nextCursor, optionalText, paging, type Route } from './route.ts';
import { PlannedTask } from './tasks.ts';

const SiteProblem = Type.Object({ file: Type.String(), line: Count, column: Count, message: Type.String() });

export const Plan = Type.Object({
  id: Type.String(),
  /** Every host that answered, in name order. */
  hosts: Type.Array(
    Type.Object({
      name: Type.String(),
      changes: Type.Array(Change),
      drift: Type.Array(Change),
      /** What stays on the machine, and is no longer enforced. */
      unmanaged: Type.Array(ResourceRef),
    }),
  ),
  /** Each policy that leaves, with the hosts that have it, whether or not they answered. */
  leaving: Type.Array(Type.Object({ policy: Type.String(), hosts: Type.Array(Type.String()) })),
  /** For each host that gave no answer, what would leave its catalog, by the server's records. */
  unanswered: Type.Array(
    Type.Object({ name: Type.String(), reverted: Type.Array(ResourceRef), unmanaged: Type.Array(ResourceRef) }),
  ),
  failures: Type.Array(
    Type.Object({
      host: Type.String(),
      reason: Type.Enum(['compile', 'timeout', 'disconnect', 'refusal', 'resource']),
      message: Type.String(),
    }),
  ),
  offline: Type.Array(Type.String()),
  /** Hosts that take no catalog until they are resynced. */
  ahead: Type.Array(Type.String()),
  /** Policies that would not go to a host yet. */
  blocked: Type.Array(
    Type.Object({
      host: Type.String(),
      policy: Type.String(),
      reason: Type.String(),
      /** The resources that it would add, alter or drop once it is unblocked. The host was not asked about them. */
      unknown: Type.Array(Type.String()),
      /** Those of them that have left the site: to be undone then, or to stay on the machine. */
      reverted: Type.Array(ResourceRef),
      unmanaged: Type.Array(ResourceRef),
    }),
  ),
  /** Absent if no task changes. */
  tasks: Type.Optional(Type.Array(PlannedTask)),
  warnings: Type.Array(SiteProblem),
  /** The site and the secrets are those that the fleet already has, so applying it makes no revision. */
  unchanged: Type.Boolean(),
  /** The `--limit` that it was made with. Only those hosts were asked. */
  limit: Type.Optional(Type.String()),
  /** Absent if every host would get the revision at once. */
  rollout: Type.Optional(PlannedRollout),
});
export type Plan = Static<typeof Plan>;

export const Progress = Type.Object({
  /** Every connected host has converged, or can't get further without help. */
  settled: Type.Boolean(),
  /** It has settled, no host that it affected has failed, and the rollout did not fail, abort or roll back. */
  succeeded: Type.Boolean(),
  /** A later change has begun, and this is how far the fleet had got by then. */
  recorded: Type.Optional(Type.Boolean()),
  /** Release 0.1.0 made it, and kept no record of how far the fleet had got. */
  unrecorded: Type.Optional(Type.Boolean()),
  hosts: Count,
  states: Type.Record(Type.String(), Count),
  /** Once settled, or when asked for, the affected hosts that have not converged. */
  unconverged: Type.Array(HostStatus),
  /** The namespace's commands that are running on the first of the affected hosts. Absent when there are none. */
  running: Type.Optional(Type.Array(Type.Object({ host: Type.String(), ...CommandEntry.properties }))),
  /** Once a rollback has settled, what it could not undo. */
  kept: Type.Array(Type.Object({ host: Type.String(), resource: Type.String(), message: Type.String() })),
  rollout: Type.Optional(
    Type.Object({
      ...HistoryEntry.properties,
      step: Count,
      hosts: Type.Record(Type.String(), Count),
      waits: Type.Optional(RolloutWait),
    }),
  ),
  /** What is still open in the namespace: this rollout, the catching up of its late hosts, or staged inputs. */
  open: Type.Optional(Type.Array(OpenRollout)),
});
export type Progress = Static<typeof Progress>;

export const Applied = Type.Object({
  revision: Count,
  unchanged: Type.Boolean(),
  /** Its entry in the history. Absent when unchanged. */
  rollout: Type.Optional(Count),
  plan: Type.Optional(Plan),
  /** With `wait`. */
  progress: Type.Optional(Progress),
});
export type Applied = Static<typeof Applied>;

export const Output = Type.Object({
  name: Type.String(),
  status: Type.Enum(['ready', 'waiting', 'failed']),
  value: Type.Optional(AnyJson),
  message: Type.Optional(Type.String()),
});
export type Output = Static<typeof Output>;

const planning = {
  'host-timeout': Type.Optional(duration("Each host's deadline. Default: 30s.")),
  limit: optionalText('Only these hosts: a target, or several with commas. The rollout then waits to be promoted.'),
};
const steering = { inputs: flag("Act on staged inputs, and not on a revision's rollout.") };
const waiting = {
  wait: flag('Answer when no connected host can get further by itself.'),
  timeout: Type.Optional(duration('How long to wait. Default: 10m.')),
  yes: flag('Has no effect: the API never asks.'),
};

export const ApplyOptions = input({
  message: optionalText('Why.'),
  plan: optionalText('Apply this plan. Refused if the namespace has moved since, or the body holds another site.'),
  'require-all': flag('Refuse if a host is offline.'),
  'fail-on-drift': flag('Refuse if a host has drifted.'),
  'allow-failures': flag('Go on although the gate lists failures.'),
  ...planning,
  ...waiting,
});
export type ApplyOptions = Static<typeof ApplyOptions>;

// A refused site is a 422 whose problem document has `errors` and `warnings`. A gate that stops an apply is a 409
// whose document has `plan`.
export const changeRoutes = {
  'POST /namespaces/:namespace/plans': {
    summary:
      'Run the drift gate. With `Accept: application/x-ndjson`, lines of {"progress": {"done", "total"}} come first, ' +
      'then one of {"plan"} or {"problem"}.',
    role: 'operator',
    site: true,
    query: input(planning),
    reply: Plan,
  },
  'GET /namespaces/:namespace/plans/:plan': { summary: 'Show a plan.', role: 'operator', reply: Plan },
  'POST /namespaces/:namespace/revisions': {
    summary: 'Run the drift gate and apply a site, or apply a plan.',
    role: 'operator',
    site: true,
    query: ApplyOptions,
    reply: Applied,
  },
  'GET /namespaces/:namespace/revisions': {
    summary: 'List applies and rollbacks, newest first.',
    role: 'viewer',
    query: input(paging),
    reply: Type.Object({ current: Count, history: Type.Array(HistoryEntry), nextCursor }),
  },
  'GET /namespaces/:namespace/revisions/:revision/diff': {
    summary: "Compare two revisions' files.",
    role: 'viewer',
    query: input({ from: Type.Optional(Type.Integer({ minimum: 0, description: 'Default: the one before.' })) }),
    reply: Type.Object({
      from: Count,
      to: Count,
      files: Type.Array(
        Type.Object({ path: Type.String(), action: Type.Enum(['create', 'update', 'delete']), diff: Type.String() }),
      ),
    }),
  },
  'GET /namespaces/:namespace/progress': {
    summary: 'Say how far the fleet has got with an apply or rollback.',
    role: 'viewer',
    query: input({
      rollout: Type.Optional(Type.Integer({ minimum: 1, description: 'Its id in the history.' })),
      unconverged: flag('List the hosts that have not converged, also before it has settled.'),
    }),
    reply: Progress,
  },
  'GET /namespaces/:namespace/rollout': {
    summary: 'Show a rollout.',
    role: 'viewer',
    query: input({ id: Type.Optional(Type.Integer({ minimum: 1, description: 'Default: the latest apply.' })) }),
    reply: Type.Object({
      rollout: Type.Optional(Rollout),
      /** Without `id`: the late hosts of the latest change, and the latest round of staged inputs. */
      catchUp: Type.Optional(Rollout),
      inputs: Type.Optional(Rollout),
    }),
  },
  'GET /rollouts': {
    summary: 'List the rollouts that are open, in every namespace.',
    role: 'viewer',
    reply: Type.Object({ rollouts: Type.Array(OpenRollout) }),
  },
  'POST /namespaces/:namespace/rollout/promote': {
    summary: 'Go on to the rest of the hosts, or end the present soak.',
    role: 'operator',
    query: input({
      ...steering,
      force: flag('Give all readers, at once, the staged inputs that are kept back or have no canary.'),
    }),
    reply: Rollout,
  },
  'POST /namespaces/:namespace/rollout/pause': {
    summary: 'Start no further step.',
    role: 'operator',
    query: input(steering),
    reply: Rollout,
  },
  'POST /namespaces/:namespace/rollout/resume': {
    summary: 'Go on, and judge the current step anew.',
    role: 'operator',
    query: input(steering),
    reply: Rollout,
  },
  'POST /namespaces/:namespace/rollout/abort': {
    summary: 'End the rollout. Each host keeps what it has.',
    role: 'operator',
    query: input(steering),
    reply: Rollout,
  },
  'POST /namespaces/:namespace/rollback': {
    summary: 'Undo the latest apply, or go back to a revision.',
    role: 'operator',
    query: input(waiting),
    body: input({ revision: Type.Optional(Count), message: optionalText('Why.') }),
    reply: Applied,
  },
  'GET /namespaces/:namespace/outputs': {
    summary: 'List outputs.',
    role: 'viewer',
    reply: Type.Object({ outputs: Type.Array(Output) }),
  },
} satisfies Record<string, Route>;
