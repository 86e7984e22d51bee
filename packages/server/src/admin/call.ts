import type { BodyOf, ParamsOf, QueryOf, ReplyOf, RouteName } from '@trueup/shared/api/routes';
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
