import Type, { type Static } from 'typebox';
import { Count } from '../protocol/scalars.ts';
import { type Route, Timestamp } from './route.ts';

export const FaultCode = Type.Enum([
  'store-full',
  'store-read-only',
  'store-away',
  'store-stalled',
  'store-failing',
  'log-unwritable',
  'release-replaced',
]);
export type FaultCode = Static<typeof FaultCode>;

export const Fault = Type.Object({
  code: FaultCode,
  cause: Type.String(),
  advice: Type.String(),
  /** What the database or the system said. It can name addresses and files. */
  detail: Type.Optional(Type.String()),
  since: Timestamp,
});
export type Fault = Static<typeof Fault>;

export const Health = Type.Object({
  time: Timestamp,
  version: Type.String(),
  store: Type.Enum(['sqlite', 'postgres']),
  /** As `/readyz` says. */
  ready: Type.Boolean(),
  faults: Type.Array(Fault),
  /** On the data folder's disk. Absent if the system doesn't tell. */
  freeBytes: Type.Optional(Count),
  /** Each agent takes one. Absent if there is none, or the system doesn't tell. */
  openFileLimit: Type.Optional(Count),
  /** To this server. */
  connectedAgents: Count,
});
export type Health = Static<typeof Health>;

export const healthRoutes = {
  'GET /health': {
    summary: 'Say how this server is: its faults with their causes, its time, its disk and its limits.',
    role: 'viewer',
    duringFaults: 'without-store',
    reply: Health,
  },
} satisfies Record<string, Route>;
