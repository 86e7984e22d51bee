import type { BodyOf, ParamsOf, QueryOf, ReplyOf, RouteName } from '@trueup/shared/api/routes';
import { TrueupError } from '@trueup/shared/errors';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Precondition } from '../common/refusal.ts';
import type { Caller } from '../store/tokens.ts';
import type { AuditTrail } from './audit-trail.ts';

/** One request to the admin API, authorised and checked against its route. */
export interface Call<Name extends RouteName> {
  caller: Caller;
  params: ParamsOf<Name>;
  query: QueryOf<Name>;
  body: BodyOf<Name>;
  /** The caller's name, for the history. */
  author: string;
  /** Enforces `If-Match`. */
  precondition: Precondition;
  /** Sets the reply's `ETag`. */
  tag(value: string): void;
  /** Aborts when the caller hangs up, its token ends, or the server shuts down. */
  signal: AbortSignal;
  trail: AuditTrail;
  request: FastifyRequest;
  reply: FastifyReply;
}

/** A handler that sends its own reply returns that. */
export type Handlers<Name extends RouteName> = {
  [Each in Name]: (call: Call<Each>) => Promise<ReplyOf<Each> | FastifyReply>;
};

/** RFC 9110, section 13.1.1. `*` matches whatever exists. */
export function preconditionOf(ifMatch: string | undefined): Precondition {
  return (tag) => {
    if (ifMatch === undefined) return;
    const expected = ifMatch.split(',').map((each) => each.trim());
    if (tag !== undefined && (expected.includes('*') || expected.includes(`"${tag}"`))) return;
    throw new TrueupError(
      'precondition-failed',
      'It has changed since that ETag was read. Read it again. Nothing was changed.',
    );
  };
}
