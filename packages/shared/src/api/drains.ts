import Type, { type Static } from 'typebox';
import { duration } from '../resources/fields.ts';
import { input, type Route, Timestamp } from './route.ts';

/** A host that has yet to converge on a change of another's `draining`, or of its own. */
export const AwaitedReader = Type.Object({
  host: Type.String(),
  namespace: Type.String(),
  policy: Type.String(),
  reason: Type.Enum(['offline', 'failed', 'blocked', 'paused', 'ahead', 'converging']),
  message: Type.Optional(Type.String()),
});
export type AwaitedReader = Static<typeof AwaitedReader>;

/** Where the latest change of a host's `draining` stands. */
export const Drain = Type.Object({
  host: Type.String(),
  draining: Type.Boolean(),
  /** Who keeps it draining, oldest first. `run` is the id of a run, and `by` is then who started that. */
  holders: Type.Array(Type.Object({ by: Type.String(), run: Type.Optional(Type.String()), since: Timestamp })),
  /** When `draining` last changed. Absent once an undrain is complete. */
  since: Type.Optional(Timestamp),
  /** Every enforcing host that reads it has converged on the new value. */
  complete: Type.Boolean(),
  /** The first few readers that have not. It is empty while their catalogs are being compiled. */
  waitingFor: Type.Array(AwaitedReader),
  /** It waits for other readers too: more than are listed, or some that this token may not see. */
  waitsForOthers: Type.Optional(Type.Boolean()),
  /** The drain is complete, but changed no host's catalog. So the host may still get traffic. */
  unread: Type.Optional(Type.Boolean()),
});
export type Drain = Static<typeof Drain>;

export const drainRoutes = {
  'GET /hosts/:host/drain': {
    summary: "Say whether a host's drain or undrain is complete, and which readers it waits for.",
    role: 'viewer',
    query: input({ wait: Type.Optional(duration('How long to wait for it to complete. Default: 0s.')) }),
    reply: Drain,
  },
  'POST /hosts/:host/drain': {
    summary: "Set a host's `draining`, which templates read through `fleet()`.",
    role: 'operator',
    reply: Drain,
  },
  'POST /hosts/:host/undrain': {
    summary: 'End all drains of a host, also those of runs.',
    role: 'operator',
    reply: Drain,
  },
} satisfies Record<string, Route>;
