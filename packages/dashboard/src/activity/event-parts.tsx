import type { FleetEvent } from '@trueup/shared/api/activity';
import type { VNode } from 'preact';
import { linkTo } from '../address.ts';
import { HostLink } from '../components/links.tsx';

const statuses: [RegExp, string][] = [
  [/failed|rolled-back|reverted|clone|refusal/, 'failed'],
  [/drift\.found|kept/, 'drifted'],
  [/\.blocked|aborted/, 'blocked'],
  [/paused/, 'paused'],
  [/ahead/, 'ahead'],
  [/step|resumed|applied|commands/, 'converging'],
  [/repaired|completed|changed|unblocked|enrolled/, 'converged'],
];

/** The status whose mark stands for an event. */
export function statusOfEvent({ type, data }: FleetEvent): string {
  if (type === 'host.status') return data.connected ? String(data.state) : 'offline';
  return statuses.find(([pattern]) => pattern.test(type))?.[1] ?? 'unknown';
}

/** A link to the run, the host or the rollout that an event is about. */
export function EventSubject({ event: { host, namespace, data } }: { event: FleetEvent }): VNode | null {
  if (typeof data.run === 'string') return <a href={linkTo(['runs', data.run], { host })}>{host ?? 'Run'}</a>;
  if (host !== undefined) return <HostLink name={host} />;
  if (typeof data.rollout !== 'number') return null;
  return <a href={linkTo(['rollouts', data.rollout], { namespace })}>Rollout</a>;
}
