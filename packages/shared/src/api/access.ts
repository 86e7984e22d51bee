import Type, { type Static } from 'typebox';
import { limits } from '../limits.ts';
import { Count, Labels, Name } from '../protocol/scalars.ts';
import { duration } from '../resources/fields.ts';
import { LabelValue } from './hosts.ts';
import { Done, input, Role, type Route, Timestamp } from './route.ts';

export const JoinTokenEntry = Type.Object({
  id: Type.String(),
  labels: Labels,
  /** Absent: it allows any name. */
  name: Type.Optional(Type.String()),
  /** Absent: as many as the server allows. */
  uses: Type.Optional(Count),
  used: Count,
  /** Its hosts are removed once they have been away this long. */
  ephemeral: Type.Optional(Type.String()),
  /** Its hosts change nothing until they are resumed. */
  paused: Type.Optional(Type.Boolean()),
  expiresAt: Timestamp,
});
export type JoinTokenEntry = Static<typeof JoinTokenEntry>;

export const JoinTokenRequest = input({
  labels: Type.Optional(Type.Record(Type.String(), LabelValue, { propertyNames: Name, maxProperties: limits.labels })),
  name: Type.Optional(
    Type.String({ pattern: '^[!-~]{1,256}$', description: 'The names that it allows: a name, a glob or a range.' }),
  ),
  uses: Type.Optional(Type.Integer({ minimum: 1, maximum: 1e9, description: `Default: ${limits.joinTokenUses}.` })),
  ttl: Type.Optional(duration('Default: 1h.')),
  ephemeral: Type.Optional(duration('Remove each of its hosts once that has been away this long.')),
  paused: Type.Optional(Type.Boolean({ description: 'Its hosts change nothing until they are resumed.' })),
});
export type JoinTokenRequest = Static<typeof JoinTokenRequest>;

export const accessRoutes = {
  'GET /whoami': {
    summary: 'Say what this token may do.',
    role: 'viewer',
    forRunners: true,
    reply: Type.Object({
      name: Type.String(),
      role: Role,
      /** The tasks that a runner may start. */
      tasks: Type.Optional(Type.Array(Type.String())),
      /** The namespaces that it reaches. */
      namespaces: Type.Array(Type.String()),
      /** Whether it is limited to them. */
      limited: Type.Boolean(),
      serverVersion: Type.String(),
    }),
  },
  'POST /join-tokens': {
    summary: 'Make a join token. It is shown only once.',
    role: 'admin',
    fleetWide: true,
    body: JoinTokenRequest,
    reply: Type.Object({ ...JoinTokenEntry.properties, token: Type.String(), warnings: Type.Array(Type.String()) }),
  },
  'GET /join-tokens': {
    summary: 'List the join tokens that have not expired.',
    role: 'admin',
    fleetWide: true,
    reply: Type.Object({ joinTokens: Type.Array(JoinTokenEntry) }),
  },
  'DELETE /join-tokens/:id': { summary: 'Revoke a join token.', role: 'admin', fleetWide: true, reply: Done },
} satisfies Record<string, Route>;
