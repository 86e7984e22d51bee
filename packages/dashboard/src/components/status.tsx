import type { HostState } from '@trueup/shared/api/hosts';
import type { VNode } from 'preact';

/** Each host state has a colour and a shape of its own, most severe first. The statuses listed with it look the same. */
const statusesByState: Record<HostState, string[]> = {
  failed: ['reverted', 'rolled-back', 'refused', 'timed-out'],
  drifted: ['flapping', 'kept', 'kept-back', 'repaired'],
  blocked: ['aborted', 'interrupted', 'cancelled'],
  ahead: [],
  paused: ['drained'],
  unknown: [],
  pending: ['waiting', 'skipped', 'expired', 'unchanged'],
  converging: ['moving', 'running', 'rebooting', 'draining'],
  converged: ['healthy', 'completed', 'succeeded', 'ready', 'changed'],
};

export const hostStates = Object.keys(statusesByState) as HostState[];

const looks = new Map(
  hostStates.flatMap((state) => [state, ...statusesByState[state]].map((status) => [status, state])),
);

export const lookOf = (status: string): HostState => looks.get(status) ?? 'unknown';

/** Lower is more severe. */
export const severityRank = (status: string): number => hostStates.indexOf(lookOf(status));

/** A status's coloured shape, without its name. */
export function Mark({ of }: { of: string }): VNode {
  return <span class="mark" data-look={of === 'offline' ? of : lookOf(of)} />;
}

export function Status({ of }: { of: string }): VNode {
  return (
    <span class="status" data-look={of === 'offline' ? of : lookOf(of)}>
      <Mark of={of} />
      {of.replace('-', ' ')}
    </span>
  );
}
