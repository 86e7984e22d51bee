import Type, { type Static } from 'typebox';
import { Name } from '../protocol/scalars.ts';
import { duration } from '../resources/fields.ts';
import { Done, input, Role, type Route, Timestamp } from './route.ts';

export const TokenEntry = Type.Object({
  id: Type.String(),
  name: Type.String(),
  role: Role,
  /** The tasks that a runner may start. */
  tasks: Type.Optional(Type.Array(Type.String())),
  /** Absent: all of them. */
  namespaces: Type.Optional(Type.Array(Type.String())),
  createdAt: Timestamp,
  /** Absent for the token that a server writes into admin.json. */
  createdBy: Type.Optional(Type.String()),
  /** Absent: never. */
  expiresAt: Type.Optional(Timestamp),
});
export type TokenEntry = Static<typeof TokenEntry>;

export const TokenRequest = input({
  name: Type.Optional(
    Type.String({
      pattern: '^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,127}$',
      'x-expected': 'made of letters, digits, "_", ".", "@" and "-"',
      description: 'Who uses it, for the history and the audit. Default: its role and its id.',
    }),
  ),
  role: Role,
  tasks: Type.Optional(
    Type.Array(Name, { minItems: 1, maxItems: 100, description: 'For the runner role: the tasks that it may start.' }),
  ),
  namespaces: Type.Optional(
    Type.Array(Name, { minItems: 1, maxItems: 100, description: 'Default: those of the token that asks.' }),
  ),
  ttl: Type.Optional(duration('Default: as long as the token that asks.')),
});
export type TokenRequest = Static<typeof TokenRequest>;

export const tokenRoutes = {
  'POST /tokens': {
    summary: 'Make an API token that reaches no further and lasts no longer than this one. It is shown only once.',
    role: 'admin',
    body: TokenRequest,
    reply: Type.Object({ ...TokenEntry.properties, token: Type.String() }),
  },
  'GET /tokens': {
    summary: 'List the API tokens that have not expired, and that reach no further than this one.',
    role: 'admin',
    reply: Type.Object({ tokens: Type.Array(TokenEntry) }),
  },
  'DELETE /tokens/:id': {
    summary: 'Revoke an API token by its id or its name, and end its open requests.',
    role: 'admin',
    reply: Done,
  },
} satisfies Record<string, Route>;
