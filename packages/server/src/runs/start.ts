import type { RunRequest } from '@trueup/shared/api/runs';
import type { Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson, type Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import {
  hostsInWords,
  type RunHostRow,
  type RunRecord,
  type RunTerms,
  type Standing,
  taskKeyOf,
} from '../model/run.ts';
import type { Reads, StoreOf, Tx } from '../store/store.ts';
import { advance, eventOf } from './advance.ts';
import { admit, finish, outlookOf, roomIn, tiersOf } from './pace.ts';
import { type Proposal, type ProposalDeps, proposeRun } from './propose.ts';
import { RunEdit, type RunRepositories } from './run-edit.ts';

export type StartDeps = ProposalDeps & { store: StoreOf<RunRepositories | 'revisions' | 'drains'>; clock: Clock };

/** Long enough for every batch to take all the time that it may. */
function lifetimeOf(
  { batch, timeoutMs, drainTimeoutMs = 0, waitOfflineMs = 0 }: RunTerms,
  hosts: number,
  tiers: number,
): number {
  const turnsBeforeLast = Math.ceil(hosts / batch) + tiers - 2;
  const turnsMs = turnsBeforeLast * (timeoutMs + 2 * drainTimeoutMs) + drainTimeoutMs;
  return Math.min(limits.runMs, waitOfflineMs + turnsMs + limits.runSlackMs);
}

/** For each host that ended runs of the same task have left drained, those runs. */
export async function leftDrained(
  store: Reads<'runs'>,
  terms: RunTerms,
  hosts: Standing[],
): Promise<Map<string, string[]>> {
  const left = new Map<string, string[]>();
  if (terms.drainTimeoutMs === undefined) return left;
  for (const { name, drain } of hosts) {
    for (const { run: id, task } of drain?.holders ?? []) {
      if (id === undefined || task !== taskKeyOf(terms)) continue;
      // Retention removes only runs that have ended.
      const run = await store.runs.find(id);
      if (!run || run.endedAt !== undefined) left.set(name, [...(left.get(name) ?? []), id]);
    }
  }
  return left;
}

/** Starts a run as part of a write. Its hosts are those of the proposal from now on, whoever joins or leaves. */
export async function startRun(
  tx: Tx<RunRepositories>,
  clock: Clock,
  { terms, hosts, grants, watchingSince }: Proposal,
  origin: Pick<RunRecord, 'by' | 'key'> & { id?: string },
): Promise<RunRecord> {
  const { now } = tx;
  if ((await tx.runs.countOpen()) >= limits.openRuns)
    throw new TrueupError('too-many', `${limits.openRuns} runs are open already. Wait for some, or cancel them.`);
  const left = await leftDrained(tx, terms, hosts);
  const tiers = tiersOf(hosts, terms.spread, left);
  const run: RunRecord = {
    // People type it, so it is short. Agents remember it, so it must not come up again after a restore.
    id: sha256(clock.id()).slice(0, 12),
    number: await tx.runs.nextNumber(),
    ...terms,
    ...origin,
    startedAt: now,
    beginsWithLeft: left.size > 0 || undefined,
    expiresAt: now + lifetimeOf(terms, hosts.length, new Set(tiers).size),
    ...{ tier: 0, counts: {}, phases: {}, position: 0, chars: 0 },
  };
  const edit = new RunEdit(tx, run, true);
  const moment = { now, watchingSince };
  for (const [index, standing] of hosts.entries()) {
    const { name: host, enrolment } = standing;
    const tier = tiers[index] ?? 0;
    const row: RunHostRow = { run: run.id, enrolment, host, tier, phase: 'queued', status: 'waiting', chars: 0 };
    row.leftBy = left.get(host);
    const outlook = outlookOf(standing, terms, grants, moment);
    if (!outlook) edit.put(undefined, tier === 0 && roomIn(run) > 0 ? admit(row, run, now) : row);
    else if ('skipped' in outlook) edit.put(undefined, finish(row, 'skipped', outlook.skipped, now));
    else edit.put(undefined, { ...row, phase: 'away', message: outlook.waits, dueAt: outlook.until });
  }
  const where = hostsInWords(hosts.length);
  tx.events.push(eventOf(run, 'run.started', `was started on ${where} by ${run.by}.`));
  await advance(edit, { ...moment, run, grants });
  return run;
}

/** The run that an earlier request with this key has started. */
async function startedWith(store: Reads<'runs'>, namespace: string, key: RunRecord['key']) {
  const run = key && (await store.runs.findByKey(namespace, key.name));
  if (!run || run.key?.request === key?.request) return run;
  throw new TrueupError('key-in-use', 'Another request has started a run with that key. Nothing was started.');
}

/** `allow` may refuse the run, in the write that would start it. */
export async function requestRun(
  deps: StartDeps,
  namespace: string,
  request: RunRequest,
  by: string,
  allow?: (store: Reads<RunRepositories | 'revisions' | 'drains'>, proposal: Proposal) => Promise<void>,
): Promise<RunRecord> {
  const { key: name, previewed, ...asked } = request;
  const key = name === undefined ? undefined : { name, request: sha256(canonicalJson([by, asked as Json])) };
  // The fleet may have changed since, and a repeat must not be refused for that.
  const earlier = await startedWith(deps.store, namespace, key);
  if (earlier) return earlier;
  const proposal = await proposeRun(deps, namespace, request);
  if (previewed !== undefined && previewed !== proposal.digest) {
    const message = 'The hosts or the task have changed since the preview. Preview it again. Nothing was started.';
    throw new TrueupError('preview-outdated', message);
  }
  return deps.store.write(async (tx) => {
    const repeated = await startedWith(tx, namespace, key);
    if (repeated) return repeated;
    await allow?.(tx, proposal);
    return startRun(tx, deps.clock, proposal, { by, key });
  });
}
