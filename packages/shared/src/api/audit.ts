import Type, { type Static } from 'typebox';
import { AnyObject, Count } from '../protocol/scalars.ts';
import { input, nextCursor, optionalText, paging, type Route, Timestamp } from './route.ts';

/**
 * `refused`: nothing was changed. `failed`: something may have been, as when an apply did not converge.
 * `unknown`: it is under way, or the server stopped before it ended.
 */
export const AuditOutcome = Type.Enum(['succeeded', 'refused', 'failed', 'unknown']);
export type AuditOutcome = Static<typeof AuditOutcome>;

export const AuditEntry = Type.Object({
  id: Count,
  at: Timestamp,
  /** The token's name and its id. Absent when the request had no valid token. */
  actor: Type.Optional(Type.String()),
  tokenId: Type.Optional(Type.String()),
  /** Where the request came from. */
  address: Type.String(),
  /** The method and the path, such as `DELETE /hosts/web-01`. */
  action: Type.String(),
  namespace: Type.Optional(Type.String()),
  host: Type.Optional(Type.String()),
  /** The request's `query` and `body`, and what it `made`, such as a revision. Never a secret, a token or a site. */
  details: AnyObject,
  outcome: AuditOutcome,
  /** The code of the problem. */
  code: Type.Optional(Type.String()),
});
export type AuditEntry = Static<typeof AuditEntry>;

const moment = (bound: string) => optionalText(`${bound}: an RFC 3339 time, a date, or a duration before now.`);

export const auditRoutes = {
  'GET /audit': {
    summary: 'List the writes that were asked of the API, newest first.',
    role: 'admin',
    query: input({
      actor: optionalText("A token's name or id."),
      action: optionalText('Part of the method and path, such as `DELETE` or `/secrets/`.'),
      namespace: optionalText('Only this namespace.'),
      host: optionalText('Only this host.'),
      outcome: Type.Optional(AuditOutcome),
      since: moment('From'),
      until: moment('Before'),
      ...paging,
    }),
    reply: Type.Object({ entries: Type.Array(AuditEntry), nextCursor }),
  },
} satisfies Record<string, Route>;
