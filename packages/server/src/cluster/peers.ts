import type { LeaseRow } from '../store/servers.ts';

/** For each peer: its count when it last changed, and how often this server has renewed since. */
export type PeerRenewals = ReadonlyMap<string, { renewals: number; missed: number }>;

export const renewalsPerLease = 5;

/**
 * A peer is dead when its count stood still while this server renewed its own several times. No two clocks are
 * compared, and while the store is away nobody renews, so nobody dies.
 */
export function watchPeers(before: PeerRenewals, peers: LeaseRow[]): { peerRenewals: PeerRenewals; dead: string[] } {
  const peerRenewals = new Map(
    peers.map(({ id, renewals }) => {
      const seen = before.get(id);
      return [id, { renewals, missed: seen?.renewals === renewals ? seen.missed + 1 : 0 }];
    }),
  );
  return {
    peerRenewals,
    dead: [...peerRenewals].filter(([, { missed }]) => missed >= renewalsPerLease).map(([id]) => id),
  };
}
