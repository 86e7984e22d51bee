// A rollout gives a new revision to the affected hosts a step at a time: first the canaries, then batches. A host takes
// its step when its target is set to the revision, which makes the reconciler issue it a new catalog. The step passes
// when its hosts have reported healthy (health.ts) through the soak, and still answer a probe.
//
// This file does the I/O, as a background task. It reads a rollout and its hosts, asks the pure `advance` (advance.ts)
// what comes next, and writes that in one transaction, unless the rollout has changed meanwhile. Operators pause,
// resume and abort in control-rollout.ts, roll back in rollback.ts, and watch in progress.ts.

import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import type { Clock } from '@trueup/shared/clock';
import pLimit from 'p-limit';
import { type HostChannel, probeTimeoutMs } from '../common/host-channel.ts';
import { limitedTo } from '../hosts/shared-host.ts';
import type { Host } from '../model/host.ts';
import { isProven, type Participant, type RolloutRecord } from '../model/rollout.ts';
import type { Sites } from '../reconcile/sites.ts';
import { statesBut } from '../store/hosts/hosts.ts';
import type { StoreOf, Tx } from '../store/store.ts';
import { advance, type Next } from './advance.ts';
import { canTakeStep, type Health, healthOf, priorFailuresOf } from './health.ts';
import { announce, type ChangeRepositories, endChange, moveAll, saveGeneration } from './record-change.ts';
import { rollBackTo } from './rollback.ts';

export interface RolloutDeps {
  store: StoreOf<ChangeRepositories>;
  clock: Clock;
  signal: AbortSignal;
  lease: { watchingSince(): Promise<number> };
  sites: Pick<Sites, 'indexes'>;
  channel: HostChannel;
  /** How many hosts are asked at one time. */
  gateWindow: number;
}

interface Evaluation {
  next: Next;
  participants: Participant[];
  /** Those whose row has to be written. */
  changed: Participant[];
  hosts: Map<string, Host>;
}

/** `unanswered` are hosts that look connected but did not answer a probe. */
async function evaluate(
  deps: RolloutDeps,
  rollout: RolloutRecord,
  settings: RolloutSettings,
  unanswered: Set<string>,
): Promise<Evaluation> {
  const { store, clock, sites, lease } = deps;
  const now = Math.round(clock.now());
  const stored = await store.rollouts.participants(rollout.id);
  // Hosts of earlier steps matter again only if they fail, so only then are they read.
  const failing = new Set(await store.hosts.names({ states: ['failed'] }));
  const watched = stored.filter(
    ({ name, step }) => step > 0 && (step === rollout.step || step === 1 || failing.has(name)),
  );
  const hosts = await store.hosts.byName(watched.map(({ name }) => name));
  const drifted = [...hosts.values()].flatMap(
    ({ report }) => report?.policies.filter(({ status }) => status === 'drifted') ?? [],
  );
  const indexes = await sites.indexes(new Set(drifted.map(({ digest }) => digest)));
  const enforces = (digest: string): boolean => indexes.get(digest)?.policy.enforce ?? true;

  const health = new Map<string, Health>();
  for (const participant of watched) {
    const { name } = participant;
    const host = hosts.get(name);
    if (unanswered.has(name)) health.set(name, { health: 'silent', message: 'It went silent.', since: now });
    // The namespace's own tokens read what is said of the host.
    else if (host) health.set(name, healthOf(limitedTo(host, [rollout.namespace]), rollout, participant, enforces));
  }
  const available = new Set(
    rollout.passed ? await store.hosts.names({ connected: true, states: statesBut('paused', 'ahead') }) : [],
  );
  const { participants, next } = advance({
    rollout,
    settings,
    participants: stored,
    health,
    available,
    now,
    watchingSince: await lease.watchingSince(),
  });
  const changed = participants.filter(
    ({ status, message }, index) => status !== stored[index]?.status || message !== stored[index].message,
  );
  return { next, participants, changed, hosts };
}

/** A connection can look alive for two heartbeats after the change cut it. Silence must not pass for success. */
async function unansweredAmong(deps: RolloutDeps, hosts: Host[]): Promise<Set<string>> {
  const unanswered = new Set<string>();
  await pLimit(deps.gateWindow).map(hosts, async (host) => {
    if ('failure' in (await deps.channel.ask(host, { type: 'probe' }, probeTimeoutMs))) unanswered.add(host.name);
  });
  return unanswered;
}

/** A host that an aborted rollout left may fail because of that revision, which the other hosts are yet to get. */
async function priorFailuresOn(
  tx: Tx<ChangeRepositories>,
  rollout: RolloutRecord,
  hosts: Host[],
): Promise<Map<string, string[]>> {
  const leftOver = new Set(rollout.before.targets.map(([name]) => name));
  const names = hosts.map(({ name }) => name).filter((name) => leftOver.has(name));
  const earlier = await tx.rollouts.earlierFailures(rollout, names);
  return new Map(
    hosts.map((host) => {
      const failedThen = new Set(earlier.get(host.name));
      const failures = priorFailuresOf(host, rollout.namespace);
      return [host.name, leftOver.has(host.name) ? failures.filter((each) => failedThen.has(each)) : failures];
    }),
  );
}

async function startStep(
  tx: Tx<ChangeRepositories>,
  rollout: RolloutRecord,
  participants: Participant[],
  names: string[],
): Promise<void> {
  const hosts = [...(await tx.hosts.byName(names)).values()].filter(canTakeStep);
  const failures = await priorFailuresOn(tx, rollout, hosts);
  const step = isProven(participants) ? rollout.step + 1 : 1;
  const moving = participants.flatMap((participant): Participant[] => {
    const priorFailures = failures.get(participant.name);
    return priorFailures ? [{ ...participant, step, status: 'moving', priorFailures }] : [];
  });
  if (moving.length === 0) return;
  const { namespace, revision } = rollout;
  await tx.rollouts.saveParticipants(rollout.id, moving);
  await tx.namespaces.setTargets(
    namespace,
    moving.map(({ name }) => [name, revision]),
  );
  await saveGeneration(tx, await tx.namespaces.get(namespace));
  await tx.dirty.mark(moving.map(({ name }) => name));
  Object.assign(rollout, { step, passed: false, stepStartedAt: tx.now, reason: undefined });
  const who = moving.length === 1 ? moving[0]?.name : `${moving.length} hosts`;
  announce(
    tx,
    rollout,
    'rollout.step',
    `Revision ${revision} goes to ${who} (${step === 1 ? 'canary' : `step ${step}`}).`,
  );
}

async function fail(
  tx: Tx<ChangeRepositories>,
  rollout: RolloutRecord,
  settings: RolloutSettings,
  reason: string,
): Promise<void> {
  announce(tx, rollout, 'rollout.failed', `The rollout of revision ${rollout.revision} failed. ${reason}`);
  if (settings.onFailure === 'pause') {
    Object.assign(rollout, { state: 'paused', hasFailed: true, reason, soakingSince: undefined });
    return;
  }
  await endChange(tx, rollout, settings.onFailure === 'abort' ? 'failed' : 'rolled-back', reason);
  if (settings.onFailure === 'rollback') await rollBackTo(tx, rollout.namespace, rollout.before, 'trueup', reason);
}

async function carryOut(
  tx: Tx<ChangeRepositories>,
  rollout: RolloutRecord,
  settings: RolloutSettings,
  { next, participants }: Evaluation,
): Promise<void> {
  switch (next.action) {
    case 'wait':
      if (rollout.passed && next.reason !== rollout.reason) rollout.stepStartedAt = tx.now;
      return void Object.assign(rollout, { soakingSince: next.soakingSince, reason: next.reason });
    case 'pass':
      return void Object.assign(rollout, { passed: true, soakingSince: undefined });
    case 'step':
      return startStep(tx, rollout, participants, next.hosts);
    case 'fail':
      return fail(tx, rollout, settings, next.reason);
    case 'complete':
      await moveAll(tx, await tx.namespaces.get(rollout.namespace), { revision: rollout.revision, targets: [] });
      await endChange(tx, rollout, 'completed');
      return announce(tx, rollout, 'rollout.completed', `Revision ${rollout.revision} is rolled out.`);
  }
}

async function drive(deps: RolloutDeps, rollout: RolloutRecord, settings: RolloutSettings): Promise<void> {
  let evaluation = await evaluate(deps, rollout, settings, new Set());
  if (evaluation.next.action === 'pass') {
    const { hosts, next } = evaluation;
    const unanswered = await unansweredAmong(
      deps,
      next.hosts.flatMap((name) => hosts.get(name) ?? []),
    );
    evaluation = await evaluate(deps, rollout, settings, unanswered);
  }
  const { next, changed } = evaluation;
  const idle = next.action === 'wait' && next.soakingSince === rollout.soakingSince && next.reason === rollout.reason;
  if (deps.signal.aborted || (idle && changed.length === 0)) return;
  await deps.store.write(async (tx) => {
    if ((await tx.rollouts.get(rollout.namespace, rollout.id)).turn !== rollout.turn) return;
    await tx.rollouts.saveParticipants(rollout.id, changed);
    await carryOut(tx, rollout, settings, evaluation);
    await tx.rollouts.save(rollout);
  });
}

/** Takes each running rollout one move further. All their state is in the store, so any server can. False if there are none. */
export async function driveRollouts(deps: RolloutDeps): Promise<boolean> {
  const running = await deps.store.rollouts.inState('running');
  for (const rollout of running) if (rollout.settings) await drive(deps, rollout, rollout.settings);
  return running.length > 0;
}
