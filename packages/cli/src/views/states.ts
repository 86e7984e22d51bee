import type { Style, Text } from '../terminal/text.ts';

const styles: [Style, string[]][] = [
  ['green', ['converged', 'completed', 'healthy', 'succeeded', 'ready']],
  ['cyan', ['converging', 'running', 'moving', 'rebooting', 'changed']],
  [
    'yellow',
    ['pending', 'drifted', 'flapping', 'blocked', 'paused', 'skipped', 'aborted', 'interrupted', 'kept', 'kept back'],
  ],
  ['yellow', ['expired', 'cancelled']],
  ['red', ['failed', 'reverted', 'rolled-back', 'timed-out']],
  ['magenta', ['ahead']],
];

/** The state of a host, a resource, an operation, a rollout or a run, in its colour. */
export function stateText(state: string, text = state): Text {
  return { style: styles.find(([, states]) => states.includes(state))?.[0] ?? 'dim', text };
}

/** `3 converged, 1 failed`, the commonest first. */
export function describeCounts(counts: Record<string, number>): string {
  return Object.entries(counts)
    .filter(([, amount]) => amount > 0)
    .sort(([, a], [, b]) => b - a)
    .map(([state, amount]) => `${amount} ${state}`)
    .join(', ');
}

export function tally(states: string[]): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const state of states) counts[state] = (counts[state] ?? 0) + 1;
  return counts;
}
