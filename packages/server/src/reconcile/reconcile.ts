// The reconciler keeps each host's catalog up to date with its inputs: revisions, labels, facts, store values and the
// rest of the fleet. Whoever changes an input only marks the hosts dirty (store/hosts/dirty.ts). The reconciler takes them in
// batches, compiles outside any transaction (decide.ts), and then commits, unless a namespace or the host's catalog has
// changed meanwhile. A host whose decision is dropped stays dirty, and comes again. wake.ts marks the hosts that wait
// for something which no write of their own announces.

import { isDeepStrictEqual } from 'node:util';
import type { RenderedBody } from '@trueup/language/compile/compiler';
import { isDeferred } from '@trueup/language/settle/slots';
import { type Clock, sleep } from '@trueup/shared/clock';
import { adopt, digestsOf, endExpiredHolds } from '../catalogs/issue.ts';
import { eachFittingBatch } from '../compiler/batches.ts';
import { type Host, isMember, type Placement } from '../model/host.ts';
import type { Condition } from '../store/hosts/blocked.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Reads, Store, StoreOf, Tx } from '../store/store.ts';
import type { NewEvent } from '../store/write.ts';
import { type CompileDeps, CompilePass } from './compile-pass.ts';
import { type Decision, decide } from './decide.ts';
import { drainReadsAfter, readsDraining } from './drain-reads.ts';

type Written = 'hosts' | 'namespaces' | 'rendered' | 'blocked' | 'dirty' | 'drains';

export type ReconcileDeps = CompileDeps & { store: StoreOf<Written> & Pick<Store, 'lostConnections'>; clock: Clock };

function withoutDeferred({
  namespace,
  blocked,
  errors,
}: Placement): Pick<Placement, 'namespace' | 'blocked' | 'errors'> {
  return { namespace, blocked: blocked.filter((each) => !isDeferred(each)), errors };
}

function placementEvents(host: string, before: Placement[], after: Placement[]): NewEvent[] {
  return after.map(withoutDeferred).flatMap(({ namespace, blocked, errors }) => {
    const earlier = before.map(withoutDeferred).find((each) => each.namespace === namespace);
    const event = (type: string, policy: string, message: string): NewEvent => ({
      type,
      host,
      namespace,
      message,
      data: { policy },
    });
    return [
      ...blocked
        .filter(
          ({ policy, reason }) => !earlier?.blocked.some((each) => each.policy === policy && each.reason === reason),
        )
        .map(({ policy, reason }) => event('policy.blocked', policy, `${policy} is blocked. ${reason}`)),
      ...(earlier?.blocked ?? [])
        .filter(({ policy }) => !blocked.some((each) => each.policy === policy))
        .map(({ policy }) => event('policy.unblocked', policy, `${policy} is no longer blocked.`)),
      ...errors
        .filter(
          ({ policy, message }) => !earlier?.errors.some((each) => each.policy === policy && each.message === message),
        )
        .map(({ policy, message }) => event('compile.failed', policy, `${policy} does not compile: ${message}`)),
    ];
  });
}

const blockedText = (placements: Placement[]): string =>
  JSON.stringify(
    placements.flatMap(({ namespace, target, blocked }) => (blocked.length > 0 ? [namespace, target, blocked] : [])),
  );

/** Adopts decisions, and stores the bodies, entries and conditions that they call for. */
async function adoptAll(
  deps: ReconcileDeps,
  tx: Tx<Written>,
  adoptions: { host: Host; decision: Decision }[],
): Promise<void> {
  const bodies = new Map<string, RenderedBody>();
  const conditions = new Map<string, Condition>();
  const reblocked: Host[] = [];
  let ticket: number | undefined;
  for (const { host, decision } of adoptions) {
    const before = host.desired;
    adopt(host, decision.decided, tx.now, () => deps.clock.id());
    const { compilations } = decision;
    if (before.drainReads || compilations.some(readsDraining)) {
      ticket ??= await tx.dirty.lastTicket();
      const slots = decision.decided.flatMap((part) => part.slots);
      host.desired.drainReads = drainReadsAfter(host, { slots, compilations }, ticket);
    }
    const [had, has] = [digestsOf(before), digestsOf(host.desired)];
    for (const body of decision.bodies) {
      if (has.includes(body.digest) && !had.includes(body.digest)) bodies.set(body.digest, body);
    }
    if (blockedText(before.placements) !== blockedText(host.desired.placements)) {
      reblocked.push(host);
      for (const condition of decision.conditions) conditions.set(condition.token, condition);
    }
    tx.events.push(...placementEvents(host.name, before.placements, host.desired.placements));
  }
  await tx.rendered.add(deps.vault, [...bodies.values()]);
  await tx.blocked.replace(reblocked, [...conditions.values()]);
  await tx.blocked.markStale();
}

const generations = (namespaces: Namespace[]): string =>
  namespaces.map((each) => `${each.name}/${each.generation}/${each.staging?.version}`).join();

/** A drain marks only the readers that it knows of, so one that came during the pass has not marked this host. */
function beginsToReadDraining({ host, compilations }: Decision): boolean {
  const wasMarked = host.desired.drainReads?.some(({ of }) => of === 'fleet');
  return !wasMarked && compilations.some(({ compiled }) => compiled.reads.draining === 'fleet');
}

/** `lostConnections` is the store's count from before the hosts were read. */
async function reconcile(
  deps: ReconcileDeps,
  dirty: { host: Host; ticket: number }[],
  lostConnections: number,
): Promise<void> {
  const pass = await CompilePass.begin(deps);
  const decided = await decide(pass, dirty.map(({ host }) => host).filter(isMember));
  const decisions = new Map(decided.map((decision) => [decision.host.name, decision]));

  await deps.store.write(async (tx) => {
    // Compiling took time. A rollback or a failover meanwhile must not be followed by what it abandoned.
    if (deps.store.lostConnections !== lostConnections) return;
    if (generations(await tx.namespaces.list()) !== generations(pass.namespaces)) return;
    const hasMissedDrain =
      decided.some(beginsToReadDraining) && !isDeepStrictEqual(await tx.drains.draining(), pass.draining);
    await tx.hosts.edit(
      dirty.map(({ host }) => host.name),
      (hosts) => {
        const adoptions = dirty.flatMap(({ host: seen, ticket }) => {
          const host = hosts.find(seen.name);
          if (host?.enrolment !== seen.enrolment || host.decisions !== seen.decisions) return [];
          const decision = decisions.get(host.name);
          if (hasMissedDrain && decision && beginsToReadDraining(decision)) return [];
          hosts.markClean(host, ticket, decision?.readsFleet ? pass.fleetRead(host.name) : null);
          const reloadInMs = pass.reloadInMs.get(host.name);
          host.desired.reloadAt = reloadInMs === undefined ? undefined : tx.now + Math.ceil(reloadInMs);
          if (!decision) endExpiredHolds(host, tx.now, () => deps.clock.id());
          return decision ? [{ host, decision }] : [];
        });
        return adoptAll(deps, tx, adoptions);
      },
    );
    tx.hint({ type: 'work' });
  });
}

/** Brings one batch of dirty hosts' catalogs up to date. False if there were none. */
export async function reconcileBatch(deps: ReconcileDeps): Promise<boolean> {
  const { lostConnections } = deps.store;
  const dirty = await deps.store.dirty.nextBatch();
  await eachFittingBatch(dirty, (some) => reconcile(deps, some, lostConnections));
  return dirty.length > 0;
}

const longestCatchUpMs = 60_000;

export interface CatchUpDeps {
  store: Reads<'dirty'>;
  clock: Clock;
  /** Aborts when the server shuts down. */
  signal: AbortSignal;
}

/** Waits until the catalogs reflect every change made so far, so that whoever made one can read its effect. */
export async function caughtUp({ store, clock, signal }: CatchUpDeps, host?: string): Promise<void> {
  const ticket = await store.dirty.lastTicket();
  const deadline = clock.elapsed() + longestCatchUpMs;
  while (!signal.aborted && clock.elapsed() < deadline && (await store.dirty.isBehind(ticket, host))) {
    await sleep(clock, 10);
  }
}

/** Waits until a namespace's views have the fleet's changes so far, unless those have to wait for a round anyway. */
export async function viewsCaughtUp(
  { store, clock, signal }: CatchUpDeps & { store: Reads<'namespaces' | 'settings'> },
  name: string,
): Promise<void> {
  const ticket = await store.dirty.lastFleetTicket();
  const deadline = clock.elapsed() + longestCatchUpMs;
  while (!signal.aborted && clock.elapsed() < deadline) {
    const { staging } = await store.namespaces.get(name);
    if (!staging || staging.round !== undefined || staging.seen >= ticket || (await store.settings.get('restored')))
      return;
    await sleep(clock, 25);
  }
}
