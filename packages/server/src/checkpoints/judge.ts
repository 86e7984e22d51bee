import type { Checkpoint } from '@trueup/shared/protocol/report';
import type { Position } from '../model/host.ts';

export type Verdict = 'accept' | 'stale' | 'duplicate' | 'gap';

type Header = Pick<Checkpoint, 'epoch' | 'connection' | 'seq' | 'full'>;

/** Two connections of one host can be alive at once, so arrival order proves nothing. */
export function judge(stored: Position, incoming: Header): Verdict {
  if (incoming.epoch !== stored.epoch || incoming.connection !== stored.connection) return 'stale';
  if (incoming.seq <= stored.seq) return 'duplicate';
  if (incoming.full) return 'accept';
  // A delta can't open an epoch: what it would be added to came from another connection.
  return stored.seq > 0 && incoming.seq === stored.seq + 1 ? 'accept' : 'gap';
}
