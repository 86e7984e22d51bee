import type { RenderedBody } from '@trueup/language/compile/compiler';
import { sleep } from '@trueup/shared/clock';
import { adopt, digestsOf, endExpiredHolds } from '../catalogs/issue.ts';
import type { Core } from '../core.ts';
import { type Holding, type Host, isMember } from '../model/host.ts';
import type { Condition } from '../store/blocked.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Transaction } from '../store/store.ts';
import type { NewEvent } from '../store/write.ts';
import { CompilePass } from './compile-pass.ts';
import { type Decision, decide } from './decide.ts';

function holdingEvents(host: string, before: Holding[], after: Holding[]): NewEvent[] {
  return after.flatMap(({ namespace, blocked, errors }) => {
    const earlier = before.find((each) => each.namespace === namespace);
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

const blockedText = (holdings: Holding[]): string =>
  JSON.stringify(
    holdings.flatMap(({ namespace, target, blocked }) => (blocked.length > 0 ? [namespace, target, blocked] : [])),
  );

/** Adopts decisions, and stores the bodies, entries and conditions that they call for. */
async function adoptAll(core: Core, tx: Transaction, adoptions: { host: Host; decision: Decision }[]): Promise<void> {
  const bodies = new Map<string, RenderedBody>();
  const conditions = new Map<string, Condition>();
  const reblocked: Host[] = [];
  for (const { host, decision } of adoptions) {
    const before = host.desired;
    adopt(host, decision.decided, tx.now, () => core.clock.id());
    const [had, has] = [digestsOf(before), digestsOf(host.desired)];
    for (const body of decision.bodies) {
      if (has.includes(body.digest) && !had.includes(body.digest)) bodies.set(body.digest, body);
    }
    if (blockedText(before.holdings) !== blockedText(host.desired.holdings)) {
      reblocked.push(host);
      for (const condition of decision.conditions) conditions.set(condition.token, condition);
    }
    tx.events.push(...holdingEvents(host.name, before.holdings, host.desired.holdings));
  }
  await tx.rendered.add(core.vault, [...bodies.values()]);
  await tx.blocked.replace(reblocked, [...conditions.values()]);
  await tx.blocked.markStale();
}

const generations = (namespaces: Namespace[]): string =>
  namespaces.map((each) => `${each.name}/${each.generation}`).join();

/** Brings one batch of dirty hosts' catalogs up to date. False if there were none. */
export async function reconcileBatch(core: Core): Promise<boolean> {
  const { lostConnections } = core.store;
  const dirty = await core.store.dirty.nextBatch();
  if (dirty.length === 0) return false;
  const pass = await CompilePass.begin(core);
  const decided = await decide(pass, dirty.map(({ host }) => host).filter(isMember));
  const decisions = new Map(decided.map((decision) => [decision.host.name, decision]));

  await core.store.write(async (tx) => {
    // Compiling took time. A rollback or a failover meanwhile must not be followed by what it abandoned.
    if (core.store.lostConnections !== lostConnections) return;
    if (generations(await tx.namespaces.list()) !== generations(pass.namespaces)) return;
    await tx.hosts.edit(
      dirty.map(({ host }) => host.name),
      (hosts) => {
        const adoptions = dirty.flatMap(({ host: seen, ticket }) => {
          const host = hosts.find(seen.name);
          if (host?.enrolment !== seen.enrolment || host.decisions !== seen.decisions) return [];
          const decision = decisions.get(host.name);
          hosts.markClean(host, ticket, decision?.readsFleet ? pass.fleetTicket : null);
          if (!decision) endExpiredHolds(host, tx.now, () => core.clock.id());
          return decision ? [{ host, decision }] : [];
        });
        return adoptAll(core, tx, adoptions);
      },
    );
    tx.hint({ type: 'work' });
  });
  return true;
}

const longestCatchUpMs = 60_000;

/** Waits until the catalogs reflect every change made so far, so that whoever made one can read its effect. */
export async function caughtUp(core: Core, host?: string): Promise<void> {
  const { dirty } = core.store;
  const ticket = await dirty.lastTicket();
  const deadline = core.clock.elapsed() + longestCatchUpMs;
  while (!core.signal.aborted && core.clock.elapsed() < deadline && (await dirty.isBehind(ticket, host))) {
    await sleep(core.clock, 10);
  }
}
