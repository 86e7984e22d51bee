// The calls that `trueup run`, `trueup runs` and `trueup status` share.
import type { ReplyOf } from '@trueup/shared/api/routes';
import type { Run, RunRequest, RunStatus, RunSummary } from '@trueup/shared/api/runs';
import { backoff, type Clock, sleep } from '@trueup/shared/clock';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { ApiError, isTransient } from './api-errors.ts';
import type { Client } from './client.ts';

type Caller = Pick<Client, 'call'>;

/** An unknown run, task or namespace is a 404 too. Only an unknown route points to the API's document. */
const lacksRoute = (error: unknown): boolean =>
  error instanceof ApiError && error.status === 404 && error.message.endsWith('See /api/v1/openapi.json.');

/** Release 0.1.0 has neither runs nor tasks, and would answer with a riddle. */
export async function requiringRuns<Result>(work: Promise<Result>): Promise<Result> {
  return work.catch((error: unknown) => {
    if (!lacksRoute(error)) throw error;
    throw new TrueupError('old-server', 'This server is too old for runs and tasks. Upgrade it. Nothing was run.');
  });
}

/** In one namespace, or in all that the token reaches. A server of release 0.1.0 has none. */
export async function readOpenRuns(client: Client, host?: string): Promise<RunSummary[]> {
  const query = { namespace: client.namespace, host, state: 'running' } as const;
  return client
    .list('GET /runs', { query }, (page) => page.runs)
    .catch((error: unknown) => {
      if (!lacksRoute(error)) throw error;
      return [];
    });
}

export interface HostFilter {
  host?: string;
  status?: RunStatus[];
}

/** A run with all of its hosts, or with those that the filter lets through. */
export async function readRun(client: Caller, id: string, filter: HostFilter = {}): Promise<Run> {
  const read = (cursor?: string): Promise<Run> =>
    client.call('GET /runs/:id', { params: { id }, query: { ...filter, cursor, limit: limits.pageItems } });
  let { nextCursor, ...run } = await read();
  while (nextCursor !== undefined) {
    const page = await read(nextCursor);
    run = { ...run, hosts: run.hosts.concat(page.hosts) };
    nextCursor = page.nextCursor;
  }
  return run;
}

/** A reply can be lost after the run has started. The request's `key` makes it safe to send again. */
export async function startRun(
  client: Caller,
  body: RunRequest & { key: string },
  clock: Clock,
  signal: AbortSignal,
): Promise<RunSummary> {
  const giveUpAt = clock.elapsed() + limits.cliStartRunMs;
  for (let failures = 0; ; failures++) {
    try {
      return await client.call('POST /namespaces/:namespace/runs', { body, signal });
    } catch (error) {
      if (!signal.aborted && !isTransient(error)) throw error;
      if (signal.aborted || clock.elapsed() >= giveUpAt) {
        const cause = signal.aborted ? 'Interrupted.' : messageOf(error);
        throw new TrueupError('maybe-started', `${cause} The run may have started: look in "trueup runs list" first.`);
      }
    }
    await sleep(clock, backoff(clock, failures, 200, 3000), signal);
  }
}

export type Results = ReplyOf<'GET /runs/:id/results'>;

/** Only a result ends the server's wait. So this is also how soon a new reason for waiting is seen. */
const wait = '2s';

/** Every result of a run, across broken connections and restarts, until the last has come or the signal aborts. */
export async function* followRun(
  client: Caller,
  id: string,
  clock: Clock,
  signal: AbortSignal,
  onLost: () => void,
): AsyncGenerator<Results> {
  let after = 0;
  let failures = 0;
  while (!signal.aborted) {
    let reply: Results;
    try {
      reply = await client.call('GET /runs/:id/results', { params: { id }, query: { after, wait }, signal });
    } catch (error) {
      if (signal.aborted) return;
      if (!isTransient(error)) throw error;
      if (failures === 1) onLost();
      await sleep(clock, backoff(clock, failures++, 200, 3000), signal);
      continue;
    }
    failures = 0;
    after = reply.position;
    yield reply;
    if (reply.done) return;
  }
}
