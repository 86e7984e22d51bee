// An ephemeral host is one that autoscaling may take away. It is removed once it has been away for as long as its join
// token said, and a new machine may take its name before that.

import { absenceOf, type Span } from '../model/absence.ts';
import type { HostHead } from '../model/host.ts';
import { chunks } from '../store/chunks.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import { byServer, type RemovalRepositories, removeHosts } from './removal.ts';
import type { Uptime } from './uptime.ts';

export interface EphemeralDeps {
  store: StoreOf<RemovalRepositories>;
  uptime: Pick<Uptime, 'spans' | 'record'>;
}

/**
 * A reboot is no absence until its deadline. A host also stays for as long as it has a turn that it has used. The reboot may
 * have broken it, and removing it would let the next host reboot.
 */
export const isInReboot = ({ rebooting, rebootTurn }: HostHead): boolean =>
  (rebooting !== undefined && !rebooting.isOverdue) || rebootTurn?.usedUnder !== undefined;

const hasExpired = (host: HostHead, uptime: Span[]): boolean =>
  host.ephemeralMs !== undefined && !isInReboot(host) && absenceOf(host, uptime) >= host.ephemeralMs;

/** A canary's silence may be the change's doing. Were it removed before that is judged, the rollout would try the next one. */
export async function canariesAmong(store: Reads<'rollouts'>, names: string[]): Promise<Set<string>> {
  const canaries = new Set<string>();
  for (const { id } of await store.rollouts.inState('running', 'paused')) {
    for (const { name, status, done, changes } of await store.rollouts.participantsAmong(id, names))
      if (status !== 'failed' && !done && changes.some(({ canary }) => canary)) canaries.add(name);
  }
  return canaries;
}

/** The background task. */
export async function removeExpiredHosts({ store, uptime }: EphemeralDeps): Promise<undefined> {
  await uptime.record();
  const offline = await store.hosts.ephemeralOffline();
  if (offline.length === 0) return;
  const spans = await uptime.spans();
  // Only these are read whole. Counting as if a host had just enrolled gives the most that its absence can be.
  const candidates = offline.filter(
    ({ since = 0, ephemeralMs }) =>
      absenceOf({ server: null, since, enrolledAt: Number.POSITIVE_INFINITY }, spans) >= ephemeralMs,
  );
  for (const names of chunks(candidates.map(({ name }) => name))) {
    const due = async (reads: Reads<'hosts' | 'rollouts'>): Promise<HostHead[]> => {
      const expired = [...(await reads.hosts.heads(names)).values()].filter((host) => hasExpired(host, spans));
      const canaries = expired.length > 0 ? await canariesAmong(reads, names) : undefined;
      return expired.filter(({ name }) => !canaries?.has(name));
    };
    if ((await due(store)).length === 0) continue;
    const message = 'Removed, since it is ephemeral and stayed away.';
    await store.write(async (tx) =>
      removeHosts(tx, await due(tx), { message, data: { cause: 'expired' }, by: byServer }),
    );
  }
}
