import type { RenderedBody } from '@trueup/language/compile/compiler';
import { sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { adopt, digestsOf, endExpiredHolds } from '../catalogs/issue.ts';
import type { Core } from '../core.ts';
import { type Holding, type Host, isMember } from '../model/host.ts';
import { indexBlocked } from '../store/blocked.ts';
import { addConditions, type Condition, markAllConditionsStale } from '../store/conditions.ts';
import { readCounter } from '../store/counters.ts';
import { HostEdit } from '../store/host-edit.ts';
import type { Namespace } from '../store/namespaces.ts';
import { storeBodies } from '../store/rendered.ts';
import { parseRecord } from '../store/rows.ts';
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
  await storeBodies(tx, core.vault, [...bodies.values()]);
  await addConditions(tx, [...conditions.values()]);
  await indexBlocked(tx, reblocked);
  await markAllConditionsStale(tx);
}

const generations = (namespaces: Namespace[]): string =>
  namespaces.map((each) => `${each.name}/${each.generation}`).join();

/** Brings one batch of dirty hosts' catalogs up to date. False if there were none. */
export async function reconcileBatch(core: Core): Promise<boolean> {
  const { lostConnections } = core.store;
  const rows = await core.store.db
    .selectFrom('hosts')
    .select(['dirty_until', 'record'])
    .where('dirty_since', '>', (eb) => eb.lit(0))
    .orderBy('dirty_since')
    .limit(limits.hostsPerBatch)
    .execute();
  if (rows.length === 0) return false;
  const dirty = rows.map((row) => ({ seen: parseRecord<Host>(row), ticket: row.dirty_until }));
  const pass = await CompilePass.begin(core);
  const decided = await decide(pass, dirty.map(({ seen }) => seen).filter(isMember));
  const decisions = new Map(decided.map((decision) => [decision.host.name, decision]));

  await core.store.write(async (tx) => {
    // Compiling took time. A rollback or a failover meanwhile must not be followed by what it abandoned.
    if (core.store.lostConnections !== lostConnections) return;
    if (generations(await tx.namespaces.list()) !== generations(pass.namespaces)) return;
    await HostEdit.run(
      tx,
      dirty.map(({ seen }) => seen.name),
      (hosts) => {
        const adoptions = dirty.flatMap(({ seen, ticket }) => {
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
  const { db } = core.store;
  const ticket = await readCounter(db, 'ticket');
  const behind = db
    .selectFrom('hosts')
    .select('name')
    .where('dirty_since', '>', (eb) => eb.lit(0))
    .where('dirty_since', '<=', ticket)
    .$if(host !== undefined, (query) => query.where('name', '=', host ?? ''))
    .limit(1);
  const deadline = core.clock.elapsed() + longestCatchUpMs;
  while (!core.signal.aborted && core.clock.elapsed() < deadline && (await behind.executeTakeFirst())) {
    await sleep(core.clock, 10);
  }
}
