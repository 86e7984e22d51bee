// Draining uses the pull model. A drain only sets the host's `draining`, which templates read. What that means is the
// site's to say: a balancer's template leaves the host out, and the balancer takes its new catalog like any other.
//
// 1. This file makes the change, and marks its possible readers dirty in the same write. The reconciler knows them
//    from earlier decisions (reconcile/drain-reads.ts). `draining` is no part of the views of staged inputs, so it
//    waits for no round, and no failed round takes it back.
// 2. judge-drains.ts waits until their catalogs are compiled, and finds those that have not converged (lagging.ts).
//    Of those, only the ones whose rendering really depends on this host's `draining` count (depends.ts).
// 3. It stores what it found with the host, so any server can say where a drain stands (drain-status.ts).
import { limits } from '@trueup/shared/limits';
import { type DrainHolder, type DrainRecord, isDraining } from '../model/drain.ts';
import type { Tx } from '../store/store.ts';

export type DrainRepositories = 'hosts' | 'dirty';

type Holders = DrainRecord['holders'];

const nameOf = ({ by, run }: DrainHolder): string => (run === undefined ? by : `run ${run}`);

function withHolder(holders: Holders, holder: DrainHolder, since: number): Holders {
  const isSame = ({ by, run }: DrainHolder): boolean => run === holder.run && (run !== undefined || by === holder.by);
  if (holders.some(isSame)) return holders;
  // Runs that fail leave their drains, so the list could grow for ever. The first holder says since when it drains.
  const others = holders.length < limits.drainHolders ? holders : holders.toSpliced(1, 1);
  return [...others, { ...holder, since }];
}

async function changeHolders(
  tx: Tx<DrainRepositories>,
  names: readonly string[],
  holder: DrainHolder,
  change: (holders: Holders) => Holders,
): Promise<void> {
  const flipped = new Set<string>();
  for (const { name, drain } of (await tx.hosts.heads(names)).values()) {
    if (change(drain?.holders ?? []).length > 0 !== isDraining(drain)) flipped.add(name);
  }
  const ticket = flipped.size > 0 ? await tx.dirty.markDrainReaders([...flipped]) : 0;
  await tx.hosts.editEach(names, (host) => {
    const before = host.drain?.holders ?? [];
    const holders = change(before);
    if (flipped.has(host.name)) host.drain = { holders, changedAt: tx.now, ticket, isComplete: false, waitingFor: [] };
    else if (host.drain) host.drain.holders = holders;
    if (!flipped.has(host.name)) return;
    const draining = holders.length > 0;
    tx.events.push({
      type: draining ? 'host.draining' : 'host.undraining',
      host: host.name,
      message: `${draining ? 'Drain' : 'Undrain'} begun by ${nameOf(holder)}.`,
      data: { by: holder.by, ...(holder.run !== undefined && { run: holder.run }) },
    });
  });
}

/** A host is draining while anyone holds it. Names that no host has are passed over. Don't call it inside an edit of hosts. */
export function drainHosts(tx: Tx<DrainRepositories>, names: readonly string[], holder: DrainHolder): Promise<void> {
  return changeHolders(tx, names, holder, (holders) => withHolder(holders, holder, tx.now));
}

/** A run ends only its own drain. An operator ends all. */
export function undrainHosts(tx: Tx<DrainRepositories>, names: readonly string[], holder: DrainHolder): Promise<void> {
  return changeHolders(tx, names, holder, (holders) =>
    holder.run === undefined ? [] : holders.filter(({ run }) => run !== holder.run),
  );
}
