import { STATUS_CODES } from 'node:http';
import type { Problem } from '@trueup/shared/api/route';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import type { LogState } from '@trueup/shared/log-output';
import type { FastifyReply } from 'fastify';
import type { Static } from 'typebox';
import { Refusal } from '../common/refusal.ts';

/** A code that isn't here is a conflict with the state of things, or 400 if it starts with `invalid-`. */
const statuses: Record<string, number> = {
  unauthenticated: 401,
  'invalid-token': 401,
  forbidden: 403,
  'not-found': 404,
  'request-timeout': 408,
  'precondition-failed': 412,
  'too-large': 413,
  'unsupported-media-type': 415,
  'invalid-site': 422,
  'rate-limited': 429,
  unavailable: 503,
};

function document(status: number, code: string, detail: string): Static<typeof Problem> {
  return { type: `urn:trueup:problem:${code}`, title: STATUS_CODES[status] ?? 'Error', status, code, detail };
}

export interface ProblemDeps {
  log: Log;
  machine: { logState?: LogState | undefined };
}

export function problemOf(error: unknown, { log, machine }: ProblemDeps): Static<typeof Problem> {
  if (error instanceof TrueupError) {
    const status = statuses[error.code] ?? (error.code.startsWith('invalid-') ? 400 : 409);
    return { ...document(status, error.code, error.message), ...(error instanceof Refusal && error.members) };
  }
  const status = error instanceof Error && 'statusCode' in error ? Number(error.statusCode) : 500;
  if (status >= 400 && status < 500)
    return document(status, status === 413 ? 'too-large' : 'invalid-request', messageOf(error));
  // A caller that hung up is no fault of the server's.
  if (!(error instanceof Error && error.name === 'AbortError')) log.error({ err: error }, 'A request failed.');
  const fault = machine.logState?.fault;
  const where = fault
    ? `The cause goes to the server's log. ${fault.cause} ${fault.advice}`
    : "The server's log has the cause.";
  return document(500, 'internal', `The request failed. ${where}`);
}

export function sendProblem(reply: FastifyReply, problem: Static<typeof Problem>): FastifyReply {
  if (problem.status === 401) reply.header('www-authenticate', 'Bearer');
  return reply.code(problem.status).type('application/problem+json').send(JSON.stringify(problem));
}

export function sendTooMany(reply: FastifyReply, detail: string, waitMs: number): FastifyReply {
  return sendProblem(reply.header('retry-after', Math.ceil(waitMs / 1000)), document(429, 'rate-limited', detail));
}
