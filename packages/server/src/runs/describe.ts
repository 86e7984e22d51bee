// What operators read of runs.

import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import type { Run, RunHost, RunSummary } from '@trueup/shared/api/runs';
import { type Clock, sleep } from '@trueup/shared/clock';
import { exactDuration, parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { StepReport } from '@trueup/shared/protocol/runs';
import { pageSize, pageStart, readPage } from '../common/page.ts';
import { isHeldByRun } from '../model/drain.ts';
import type { Scope } from '../model/reach.ts';
import {
  hostsInWords,
  isFinal,
  isTask,
  type RunHostRow,
  type RunRecord,
  type RunTerms,
  stateOfRun,
} from '../model/run.ts';
import { timestamp } from '../model/timestamp.ts';
import type { Hints, Reads } from '../store/store.ts';

/** How late a result can be whose hint was lost. */
const pollMs = 1000;

const timestampOf = (time: number | undefined): string | undefined => (time === undefined ? time : timestamp(time));

export function describeTerms({ namespace, target, work, batch, maxFailed, spread, ...times }: RunTerms) {
  return {
    ...{ namespace, target },
    ...(isTask(work) ? work : { command: work.command, user: work.user }),
    ...{ batch, maxFailed, spread },
    drain: times.drainTimeoutMs !== undefined,
    timeout: exactDuration(times.timeoutMs),
    waitOffline: times.waitOfflineMs === undefined ? undefined : exactDuration(times.waitOfflineMs),
  };
}

function waitOf({ phases }: RunRecord): string | undefined {
  if (phases.draining) return `It waits for the readers of ${hostsInWords(phases.draining)} to take the drain.`;
  if (phases.undraining) return `It waits for readers to take ${hostsInWords(phases.undraining)} back.`;
  return phases.away ? `It waits for ${hostsInWords(phases.away)} to come online.` : undefined;
}

export function summaryOf(run: RunRecord): RunSummary {
  const { id, by, counts } = run;
  return {
    id,
    ...describeTerms(run),
    state: stateOfRun(run),
    message: run.stop?.message ?? waitOf(run),
    by,
    startedAt: timestamp(run.startedAt),
    endedAt: timestampOf(run.endedAt),
    expiresAt: timestamp(run.expiresAt),
    counts,
  };
}

/** The runs that a token can see. One that is limited to tasks sees only runs of those. */
export interface RunScope {
  namespaces?: Scope;
  tasks?: string[];
}

/** To a token that can't see it, a run doesn't exist. */
export async function findRun(store: Reads<'runs'>, id: string, { namespaces, tasks }: RunScope): Promise<RunRecord> {
  const run = await store.runs.find(id);
  const isOwnTask = !tasks || (run && isTask(run.work) && tasks.includes(run.work.task));
  if (run && isOwnTask && (!namespaces || namespaces.includes(run.namespace))) return run;
  throw new TrueupError('not-found', 'There is no such run. See "trueup runs list".');
}

export async function listRuns(
  store: Reads<'runs'>,
  query: QueryOf<'GET /runs'>,
  { namespaces, tasks }: RunScope,
): Promise<ReplyOf<'GET /runs'>> {
  const { namespace, task, host, state } = query;
  const read = (limit: number) =>
    store.runs.list({ namespace, task, host, state, tasks }, namespaces, pageStart(query), limit);
  const { rows, nextCursor } = await readPage(query, read, ({ number }) => number);
  return { runs: rows.map(summaryOf), nextCursor };
}

/** The first rows, as far as their output fits one reply. */
function fitting(rows: RunHostRow[]): RunHostRow[] {
  let chars = 0;
  const over = rows.findIndex((row) => {
    chars += row.chars;
    return chars > limits.runPageChars;
  });
  return over < 0 ? rows : rows.slice(0, Math.max(1, over));
}

/** Of a host that sent no result, the store has only its last progress. */
function asOf({ status }: RunHostRow, step: StepReport): StepReport {
  return step.status === 'running' && isFinal(status) ? { ...step, status: 'unknown' } : step;
}

/** An agent's messages and diffs can quote what a command printed, so they are hidden with it. */
async function describeHosts(
  store: Reads<'runs'>,
  run: RunRecord,
  rows: RunHostRow[],
  showsOutput: boolean,
): Promise<RunHost[]> {
  const printing = showsOutput || isTask(run.work) ? rows.filter(({ chars }) => chars > 0) : [];
  const outputs = await store.runs.outputs(
    run.id,
    printing.map(({ enrolment }) => enrolment),
  );
  const standings = await store.runs.standings(rows.flatMap(({ host, drained }) => (drained ? host : [])));
  return rows.map((row) => {
    const late = row.lateReaders && `It was undrained, and had not been taken back in time by ${row.lateReaders}.`;
    const unread = row.unread && "Its drain changed no host's catalog, so it may have got traffic meanwhile.";
    const hasBegun = row.status !== 'skipped' && row.status !== 'expired';
    const output = outputs.get(row.enrolment);
    const shown = showsOutput ? output : undefined;
    const steps = shown?.steps ?? output?.steps.map(({ resource, status }) => ({ resource, status })) ?? [];
    return {
      name: row.host,
      status: row.status,
      message: [row.message ?? shown?.message, unread, late].filter(Boolean).join(' ') || undefined,
      exitCode: row.exitCode ?? null,
      stdout: shown?.stdout ?? '',
      stderr: shown?.stderr ?? '',
      steps: isTask(run.work) ? steps.map((step) => asOf(row, step)) : undefined,
      drained: isHeldByRun(standings.get(row.host)?.drain, run.id) || undefined,
      startedAt: timestampOf(hasBegun ? row.handover?.at : undefined),
      endedAt: timestampOf(row.endedAt),
    };
  });
}

export async function showRun(
  store: Reads<'runs'>,
  run: RunRecord,
  query: QueryOf<'GET /runs/:id'>,
  showsOutput: boolean,
): Promise<Run> {
  const read = await store.runs.hosts(run.id, query, query.cursor?.split('/') ?? [], pageSize(query) + 1);
  const rows = fitting(read.slice(0, pageSize(query)));
  const last = rows.length < read.length ? rows.at(-1) : undefined;
  return {
    ...summaryOf(run),
    hosts: await describeHosts(store, run, rows, showsOutput),
    outputHidden: showsOutput ? undefined : true,
    nextCursor: last && `${last.host}/${last.enrolment}`,
  };
}

async function untilNews(
  { store, clock }: { store: Reads<'runs'> & Hints; clock: Clock },
  id: string,
  { after = 0, wait = '0s' }: QueryOf<'GET /runs/:id/results'>,
  signal: AbortSignal,
): Promise<RunRecord> {
  const deadline = clock.elapsed() + parseDuration(wait);
  let news = new AbortController();
  const wake = (): void => news.abort();
  const unsubscribe = store.onHint((hint) => hint.type === 'run' && hint.id === id && wake());
  signal.addEventListener('abort', wake);
  try {
    for (;;) {
      news = new AbortController();
      const run = await findRun(store, id, {});
      const leftMs = deadline - clock.elapsed();
      if (run.position > after || run.endedAt !== undefined || leftMs <= 0 || signal.aborted) return run;
      await sleep(clock, Math.min(leftMs, pollMs), news.signal);
    }
  } finally {
    unsubscribe();
    signal.removeEventListener('abort', wake);
  }
}

export async function followRun(
  deps: { store: Reads<'runs'> & Hints; clock: Clock },
  id: string,
  query: QueryOf<'GET /runs/:id/results'>,
  { showsOutput, signal }: { showsOutput: boolean; signal: AbortSignal },
): Promise<ReplyOf<'GET /runs/:id/results'>> {
  const run = await untilNews(deps, id, query, signal);
  const size = pageSize({});
  const read = await deps.store.runs.results(id, query.after ?? 0, run.position, size + 1);
  const rows = fitting(read.slice(0, size));
  const isAll = rows.length === read.length;
  return {
    run: summaryOf(run),
    hosts: await describeHosts(deps.store, run, rows, showsOutput),
    position: isAll ? run.position : (rows.at(-1)?.position ?? 0),
    done: isAll && run.endedAt !== undefined,
  };
}
