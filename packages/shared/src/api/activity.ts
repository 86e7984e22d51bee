import Type, { type Static } from 'typebox';
import { Change, Operation } from '../protocol/report.ts';
import { AnyObject, Count } from '../protocol/scalars.ts';
import { duration } from '../resources/fields.ts';
import { flag, input, nextCursor, optionalText, paging, type Route, Timestamp } from './route.ts';

export const OperationEntry = Type.Object({
  ...Type.Omit(Operation, ['at', 'once', 'remember']).properties,
  host: Type.String(),
  /** By the host's clock. */
  at: Timestamp,
});
export type OperationEntry = Static<typeof OperationEntry>;

export const Blocked = Type.Object({
  namespace: Type.String(),
  policy: Type.String(),
  host: Type.String(),
  revision: Count,
  cause: Type.Enum(['requires', 'waits_for', 'conflict', 'missing-type', 'linked']),
  reason: Type.String(),
  since: Timestamp,
});
export type Blocked = Static<typeof Blocked>;

export const DriftEntry = Type.Object({
  ...Change.properties,
  host: Type.String(),
  status: Type.Enum(['drifted', 'flapping']),
});
export type DriftEntry = Static<typeof DriftEntry>;

export const FleetEvent = Type.Object({
  id: Count,
  at: Timestamp,
  /**
   * host.enrolled, host.rekeyed, host.status, host.commands, host.removed, host.clone, host.refusal, host.ahead,
   * host.draining, host.drained, host.undraining, host.undrained, resources.changed, drift.found, drift.repaired,
   * host.renamed, host.decommissioned, host.reboot-overdue,
   * operation.failed, operation.kept, policy.blocked, policy.unblocked, policy.reverted,
   * compile.failed, revision.applied, rollout.step, rollout.paused, rollout.resumed, rollout.completed,
   * rollout.aborted, rollout.failed, rollout.rolled-back, store.restored.
   */
  type: Type.String(),
  host: Type.Optional(Type.String()),
  namespace: Type.Optional(Type.String()),
  message: Type.String(),
  /** For host.status: state, connected, catalogVersion, appliedVersion and labels. For host.commands: running. */
  data: AnyObject,
});
export type FleetEvent = Static<typeof FleetEvent>;

const where = {
  host: optionalText('Only this host.'),
  namespace: optionalText('Only this namespace.'),
};
const eventFilter = { ...where, type: optionalText('A type, or its start, such as `rollout`.') };

export const activityRoutes = {
  'GET /operations': {
    summary: 'List operations, newest first.',
    role: 'viewer',
    query: input({
      ...where,
      resource: optionalText('Only this resource.'),
      cause: Type.Optional(Operation.properties.cause),
      outcome: Type.Optional(Operation.properties.outcome),
      ...paging,
    }),
    reply: Type.Object({ operations: Type.Array(OperationEntry), nextCursor }),
  },
  'GET /drift': {
    summary: 'List what differs now, by host. The first page also has the latest repairs. `limit` counts hosts.',
    role: 'viewer',
    query: input({ ...where, ...paging }),
    reply: Type.Object({ drift: Type.Array(DriftEntry), repaired: Type.Array(OperationEntry), nextCursor }),
  },
  'GET /drift/history': {
    summary: 'Count repairs of drift over time, and by resource.',
    role: 'viewer',
    query: input({ over: Type.Optional(duration('How far back. Default: 24h.')) }),
    reply: Type.Object({
      buckets: Type.Array(Type.Object({ from: Timestamp, repairs: Count })),
      resources: Type.Array(Type.Object({ resource: Type.String(), repairs: Count, hosts: Count })),
    }),
  },
  'GET /blocked': {
    summary: 'List blocked work.',
    role: 'viewer',
    query: input({ ...where, policy: optionalText('Only this policy.'), ...paging }),
    reply: Type.Object({ blocked: Type.Array(Blocked), nextCursor }),
  },
  'GET /event-log': {
    summary: 'List events, newest first.',
    role: 'viewer',
    query: input({ ...eventFilter, ...paging }),
    reply: Type.Object({ events: Type.Array(FleetEvent), nextCursor }),
  },
  'GET /events': {
    summary: 'Follow events as server-sent events. `Last-Event-ID` or `after` resumes.',
    role: 'viewer',
    query: input({
      ...eventFilter,
      after: Type.Optional(Type.Integer({ minimum: 0, description: 'An event id. Default: the newest.' })),
      follow: flag('false ends the stream once it has caught up.'),
    }),
    reply: FleetEvent,
    streams: 'text/event-stream',
  },
} satisfies Record<string, Route>;
