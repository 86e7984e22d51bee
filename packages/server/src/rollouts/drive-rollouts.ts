// A rollout gives a change to the affected hosts a step at a time: first canaries, until each changed policy is proven,
// and then batches. A step passes when its hosts have reported healthy through the soak, and still answer a probe. The
// pure rules for all that are in steps/. What a step does to a host, and what completing and failing do, depends on the
// rollout's course: that of a new revision (revision-course.ts), or of the hosts that were late for it (catch-up.ts).
//
// This file does the I/O, as a background task. It reads a rollout and its hosts, asks `advance` (steps/advance.ts) what
// comes next, and writes that in one transaction, unless the rollout has changed meanwhile. Operators pause, resume,
// promote and abort in control-rollout.ts, roll back in rollback.ts, and watch in describe.ts.

import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '@trueup/shared/clock';
import pLimit from 'p-limit';
import { type HostChannel, probeTimeoutMs } from '../common/host-channel.ts';
import { limitedTo } from '../hosts/shared-host.ts';
import { isInCurrentStep, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { chunks } from '../store/chunks.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import { tryingInputs } from './beside-inputs.ts';
import type { Course, OpenRecord } from './course.ts';
import { type ChoiceDeps, readChoice } from './read-choice.ts';
import type { ChangeRepositories } from './record-change.ts';
import { advance, isJudged, type Situation } from './steps/advance.ts';
import type { Health } from './steps/health.ts';
import { takeTurn, whileWaiting } from './take-turn.ts';

export type RolloutDeps = ChoiceDeps & {
  store: StoreOf<ChangeRepositories> & Reads<'settings'>;
  clock: Clock;
  signal: AbortSignal;
  lease: { watchingSince(): Promise<number> };
  channel: HostChannel;
  /** How many hosts are asked at one time. */
  gateWindow: number;
};

/**
 * A rollout may wait for months, and each look at it reads all its hosts. So one that isn't in a step is looked at only
 * this often, and the more rarely the more hosts it has: every 5.5 s with 10,000.
 */
const restMs = 500;
const restPerHostMs = 0.5;
const stepPollMs = 100;
/** In a step, looks without a pause would take the processor from the very hosts that they wait for. */
const stepRestPerHostMs = 0.1;

async function readHealth(
  { store, sites }: RolloutDeps,
  course: Course,
  rollout: RolloutRecord,
  participants: Participant[],
): Promise<Pick<Situation, 'health' | 'ephemeral'>> {
  const moved = participants.filter(isJudged);
  const health = new Map<string, Health>();
  if (moved.length === 0) return { health };
  // The batches of earlier steps matter again only if they fail or go silent, so only then are they read.
  const troubled = new Set([
    ...(await store.hosts.names({ states: ['failed'] })),
    ...(await store.hosts.names({ connected: false })),
  ]);
  const watched = moved.filter(
    (each) =>
      troubled.has(each.name) ||
      each.message !== undefined ||
      isInCurrentStep(each, rollout) ||
      each.changes.some(({ canary }) => canary),
  );
  const hosts = await store.hosts.byName(watched.map(({ name }) => name));
  const drifted = [...hosts.values()].flatMap(
    ({ report }) => report?.policies.filter(({ status }) => status === 'drifted') ?? [],
  );
  const indexes = await sites.indexes(new Set(drifted.map(({ digest }) => digest)));
  const enforces = (digest: string): boolean => indexes.get(digest)?.policy.enforce ?? true;
  for (const participant of watched) {
    const host = hosts.get(participant.name);
    // The namespace's own tokens read what is said of the host.
    if (host)
      health.set(host.name, course.healthOf(limitedTo(host, [rollout.namespace]), rollout, participant, enforces));
  }
  const failing = [...hosts.values()].filter(({ name }) => health.get(name)?.health === 'failed');
  if (failing.length > 0 && rollout.beside?.kind !== 'inputs') {
    for (const name of await tryingInputs(store, rollout.namespace, failing))
      health.set(name, { health: 'moving', message: 'It fails with inputs that are not proven.' });
  }
  const ephemeral = [...hosts.values()].filter(({ ephemeralMs }) => ephemeralMs !== undefined);
  return { health, ephemeral: new Set(ephemeral.map(({ name }) => name)) };
}

async function readSituation(
  deps: RolloutDeps,
  course: Course,
  rollout: OpenRecord,
  stored: Participant[],
): Promise<Situation> {
  const { store, clock, lease } = deps;
  const { settings } = rollout;
  const now = Math.round(clock.now());
  // If the reconciler is idle now, then all that is read below reflects the steps so far.
  const isReconciling = rollout.passed && (await store.dirty.hasWork());
  const { participants, awaiting } = rollout.passed
    ? await course.refresh(rollout, stored)
    : { participants: stored, awaiting: new Set<string>() };
  const choice =
    rollout.passed || settings.canaryHosts
      ? await readChoice(deps, await store.revisions.get(rollout.namespace, rollout.revision), settings)
      : { available: new Set<string>() };
  return {
    ...{ rollout, settings, participants, awaiting, isReconciling, now, ...choice },
    ...(await readHealth(deps, course, rollout, participants)),
    watchingSince: await lease.watchingSince(),
  };
}

/** A connection can look alive for two heartbeats after the change cut it. Silence must not pass for success. */
async function unansweredAmong({ store, channel, gateWindow }: RolloutDeps, names: string[]): Promise<string[]> {
  const unanswered: string[] = [];
  for (const some of chunks(names)) {
    await pLimit(gateWindow).map((await store.hosts.heads(some)).values(), async (host) => {
      if ('failure' in (await channel.ask(host, { type: 'probe' }, probeTimeoutMs))) unanswered.push(host.name);
    });
  }
  return unanswered;
}

async function drive(deps: RolloutDeps, course: Course, rollout: OpenRecord, stored: Participant[]): Promise<void> {
  let situation = await readSituation(deps, course, rollout, stored);
  let result = advance(situation);
  if (result.next.action === 'pass' || result.next.action === 'complete') {
    const asked = result.next.action;
    const unanswered = await unansweredAmong(deps, result.next.hosts);
    const passing = result.participants.filter((each) => isInCurrentStep(each, rollout));
    const untried = (await course.untriedOn?.(rollout, passing)) ?? [];
    situation = await readSituation(deps, course, rollout, stored);
    const health = new Map(situation.health);
    for (const [name, missing] of untried) {
      const known = health.get(name);
      if (known?.health === 'healthy') health.set(name, { ...known, missing: [...(known.missing ?? []), ...missing] });
    }
    for (const name of unanswered) {
      const known = health.get(name);
      if (known?.health === 'moving' && known.isAway) continue;
      if (known?.health !== 'failed' && known?.health !== 'silent')
        health.set(name, { health: 'silent', message: 'It went silent.', since: situation.now });
    }
    result = advance({ ...situation, health });
    if (result.next.action !== asked && 'hosts' in result.next && result.next.action !== 'step') return;
  }

  const before = new Map(stored.map((each) => [each.name, each]));
  // Stored rows have no undefined members, so they are compared as JSON.
  const isChanged = (each: Participant): boolean =>
    each !== before.get(each.name) && !isDeepStrictEqual(JSON.parse(JSON.stringify(each)), before.get(each.name));
  const changed = result.participants.filter(isChanged);
  const staying = new Set(result.participants.map(({ name }) => name));
  const left = stored.flatMap(({ name }) => (staying.has(name) ? [] : name));
  const { next, proofs } = result;
  if (next.action === 'fail') next.undo = await course.undoOf?.({ rollout, ...result });
  const isIdle =
    next.action === 'wait' &&
    isDeepStrictEqual(new Set(proofs.provenKeys), new Set(rollout.proven)) &&
    Object.entries(whileWaiting(rollout, next)).every(
      ([key, value]) => JSON.stringify(value) === JSON.stringify(rollout[key as keyof RolloutRecord]),
    );
  if (deps.signal.aborted || (isIdle && changed.length + left.length === 0)) return;
  await deps.store.write(async (tx) => {
    if ((await tx.rollouts.find(rollout.namespace, rollout.id))?.turn !== rollout.turn) return;
    await tx.rollouts.removeParticipants(rollout.id, left);
    await tx.rollouts.saveParticipants(rollout.id, changed);
    await takeTurn(course, { tx, rollout, ...result }, next, situation);
  });
}

/**
 * A background task that takes each open rollout one move further. All their state is in the store, so any server can.
 * It says how soon it wants to run again.
 */
export function rolloutDriver(
  deps: RolloutDeps,
  courseOf: (rollout: RolloutRecord) => Course,
): () => Promise<number | undefined> {
  let seen = new Map<number, { turn: number; dueAt: number; stepDueAt: number }>();
  return async () => {
    const open = await deps.store.rollouts.inState('running', 'paused');
    // After a restore no host is in touch with the store, and that must not be held against any.
    if (open.length === 0 || (await deps.store.settings.get('restored'))) return undefined;
    const earlier = seen;
    seen = new Map();
    let isBusy = false;
    for (const rollout of open) {
      const { id, turn, settings, state, waits } = rollout;
      const rests = state === 'paused' || (waits !== undefined && waits.for !== 'step');
      isBusy ||= !rests;
      const last = earlier.get(id);
      const now = deps.clock.elapsed();
      const isEarly =
        last && (rests ? last.turn === turn && now < last.dueAt : !rollout.passed && now < last.stepDueAt);
      if (isEarly) seen.set(id, last);
      else if (settings) {
        const stored = await deps.store.rollouts.participants(id);
        const dueAt = deps.clock.elapsed() + restMs + Math.floor(stored.length * restPerHostMs);
        await drive(deps, courseOf(rollout), { ...rollout, settings }, stored);
        seen.set(id, { turn, dueAt, stepDueAt: deps.clock.elapsed() + Math.floor(stored.length * stepRestPerHostMs) });
      }
    }
    return isBusy ? stepPollMs : restMs;
  };
}
