// A policy's reboots take turns. This background task ends the turns that are over, marks the hosts that have missed
// their deadline, and gives the free turns to the hosts that have waited longest. It reads and decides within the write,
// and writes never overlap, so two servers can't give the same turn. `model/reboots.ts` has the rules for one host.
import type { Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import { policyKey } from '@trueup/shared/protocol/keys';
import { reissue } from '../catalogs/issue.ts';
import { editHost, type HostAdminDeps, type HostRequest } from '../hosts/host-admin.ts';
import { askAnother, sharedHostRefusal } from '../hosts/shared-host.ts';
import type { Host, PolicyRef } from '../model/host.ts';
import { distinctPolicies, isOverdue, isTurnOver, rebootMessages, requestOf, wantedTurns } from '../model/reboots.ts';
import { isOpen } from '../model/rollout.ts';
import { sizeOf } from '../rollouts/steps/proof.ts';
import type { Reads, StoreOf, Tx } from '../store/store.ts';

type Repositories = 'reboots' | 'hosts' | 'namespaces' | 'rollouts' | 'revisions' | 'runs';

export interface TurnDeps {
  store: StoreOf<Repositories>;
  clock: Clock;
  lease: { watchingSince(): Promise<number>; stillWatchingSince(earlier: number): number };
}

/** By the `batch` of the revision that is going out or, if none is, of the current one. */
async function batchOf(store: Reads<Repositories>, of: PolicyRef): Promise<number> {
  const namespace = (await store.namespaces.list()).find(({ name }) => name === of.namespace);
  const latest = namespace && (await store.rollouts.latest(namespace.name));
  const revision = latest && isOpen(latest) ? latest.revision : namespace?.revision;
  const batch = revision ? (await store.revisions.get(of.namespace, revision)).summary.rollout?.batch : undefined;
  if (!batch) return 1;
  const hosts = 'percent' in batch ? await store.hosts.count({ policy: `${of.namespace}/${of.policy}` }) : 0;
  return Math.max(1, sizeOf(batch, hosts, Math.ceil));
}

/** The hosts that can have a turn now. One that several policies want to reboot needs a free turn in each of them. */
async function nextInTurn(store: Reads<Repositories>): Promise<string[]> {
  const wanted = await store.reboots.wanted();
  if (wanted.length === 0) return [];
  const holders = groupBy(await store.reboots.holders(), policyKey);
  const turns = new Map<string, { batch: number; holders: Set<string> }>();
  for (const policy of wanted) {
    const names = holders.get(policyKey(policy))?.map(({ host }) => host);
    turns.set(policyKey(policy), { batch: await batchOf(store, policy), holders: new Set(names) });
  }
  const hasRoom = (policy: PolicyRef, host: string): boolean => {
    const turn = turns.get(policyKey(policy));
    return turn !== undefined && (turn.holders.has(host) || turn.holders.size < turn.batch);
  };
  const chosen = new Set<string>();
  for (const policy of wanted) {
    const { batch = 0, holders: held = new Set() } = turns.get(policyKey(policy)) ?? {};
    // The queue is read past the batch, since its first hosts may wait for another policy too.
    const length = Math.min(held.size < batch ? batch + limits.rebootQueueSearch : held.size, limits.turnsAtOnce);
    const queue = (await store.reboots.queue(policy, length)).filter((name) => hasRoom(policy, name));
    const hosts = await store.hosts.byName(queue);
    for (const host of queue.flatMap((name) => hosts.get(name) ?? [])) {
      const policies = wantedTurns(host);
      if (!policies.every((each) => hasRoom(each, host.name))) continue;
      for (const each of policies) turns.get(policyKey(each))?.holders.add(host.name);
      chosen.add(host.name);
    }
  }
  return [...chosen];
}

async function endWhatIsDue(tx: Tx<Repositories>, watchingSince: number): Promise<void> {
  const inRuns: string[] = [];
  await tx.hosts.editEach(await tx.reboots.due(tx.now), (host) => {
    const { name, rebooting } = host;
    if (isTurnOver(host)) host.rebootTurn = undefined;
    if (!rebooting || rebooting.isOverdue || !isOverdue(host, tx.now, watchingSince)) return;
    host.rebooting = { ...rebooting, isOverdue: true };
    tx.events.push({ type: 'host.reboot-overdue', host: name, message: rebootMessages.overdue });
    if (rebooting.run !== undefined) inRuns.push(name);
  });
  await tx.runs.makeDue(inRuns);
}

function giveTurn(host: Host, catalogId: string): void {
  const request = requestOf(host)?.id;
  const policies = distinctPolicies([...(host.rebootTurn?.policies ?? []), ...wantedTurns(host)]);
  host.rebootTurn = { ...host.rebootTurn, request, policies };
  reissue(host, catalogId);
  host.desired.rebootTurn = request;
}

export async function passTurns({ store, clock, lease }: TurnDeps): Promise<void> {
  const isDue = (await store.reboots.due(Math.round(clock.now()))).length > 0;
  if (!isDue && (await nextInTurn(store)).length === 0) return;
  const watchingSince = await lease.watchingSince();
  await store.write(async (tx) => {
    await endWhatIsDue(tx, lease.stillWatchingSince(watchingSince));
    const names = await nextInTurn(tx);
    await tx.hosts.edit(names, (hosts) => {
      for (const name of names) giveTurn(hosts.get(name), clock.id());
    });
  });
}

/** For a host that never gets ready, has not come back, or has not converged since. */
export function endTurn(deps: HostAdminDeps, request: HostRequest): Promise<Host> {
  return editHost(deps, request, (host, _hosts, tx) => {
    const { name, rebootTurn } = host;
    const { scope } = request;
    const own = rebootTurn?.policies.filter(({ namespace }) => scope?.includes(namespace) ?? true) ?? [];
    if (own.length === 0) throw new TrueupError('no-turn', `${name} has no turn to reboot. Nothing was changed.`);
    if (own.length !== rebootTurn?.policies.length) throw sharedHostRefusal(host, askAnother);
    host.rebootTurn = undefined;
    // If it still asks, it goes to the back of the queue. At the front it would get the turn again at once.
    if (host.rebootAskedAt !== undefined) host.rebootAskedAt = tx.now;
  });
}
