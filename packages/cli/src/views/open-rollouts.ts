// Every command that tells of a rollout that is running or paused does so with these lines.
import type { HostDetail } from '@trueup/shared/api/hosts';
import { partOf, rolloutName, rolloutTitle, standingOf } from '@trueup/shared/api/rollout-wording';
import type { OpenRollout, RolloutWait } from '@trueup/shared/api/rollouts';
import { dim, hanging, indent, red, section, type Text } from '../terminal/text.ts';
import { localTime, nameSome, relativeTime } from '../terminal/wording.ts';
import { describeCounts } from './states.ts';

export const whenText = (time: string): string => `${localTime(time)} (${relativeTime(time)})`;

export function waitLines({ for: what, message, until }: RolloutWait): Text[] {
  const end = until ? [`${what === 'window' ? 'The next one opens' : 'The soak ends'} at ${whenText(until)}.`] : [];
  return [...hanging('', message), ...end];
}

/** To follow the counts on the line of progress. */
export function waitInBrief({ for: what, until }: RolloutWait): string {
  if (until) return `; ${what === 'window' ? 'a window opens' : 'the soak ends'} ${relativeTime(until)}`;
  return { canary: '; no host can be a canary', hosts: '; hosts are away' }[what as string] ?? '';
}

export function openRolloutLines(rollout: OpenRollout): Text[] {
  const { waits, hosts, waiting, failed } = rollout;
  const counts = describeCounts(hosts);
  return [
    `${rolloutTitle(rollout)} ${standingOf(rollout)}${counts ? `: ${counts}` : ''}.`,
    ...indent([
      ...waitLines(waits),
      ...(failed.length > 0 ? [[red('Failed: '), nameSome(failed, hosts.failed)]] : []),
      ...(waiting.length > 0 ? [[dim('Waiting: '), nameSome(waiting, hosts.waiting)]] : []),
    ]),
  ];
}

export function openSection(rollouts: OpenRollout[] = []): Text[] {
  return section('Open rollouts', rollouts.flatMap(openRolloutLines));
}

export function hostRolloutSection(rollouts: HostDetail['rollouts'] = []): Text[] {
  const lines = rollouts.flatMap((rollout) => {
    const { message } = rollout.host;
    return [
      ...openRolloutLines(rollout),
      ...indent(hanging([partOf(rollout.host), message ? ' ' : ''], message ?? '')),
    ];
  });
  return section('Open rollouts', lines);
}

/** To follow a count of hosts. One that waits for its turn has converged too, but on the revision before. */
export function stillOpen(rollouts: OpenRollout[]): string {
  const told = rollouts.map((rollout) => {
    const { waiting = 0, failed = 0 } = rollout.hosts;
    const stop = rollout.kind === 'inputs' && rollout.hasFailed ? 'kept back' : 'paused';
    const notes = [rollout.state === 'paused' && stop, describeCounts({ waiting, failed })].filter(Boolean);
    return rolloutName(rollout) + (notes.length > 0 ? ` (${notes.join(', ')})` : '');
  });
  return told.length === 0 ? '' : ` Still open: ${told.join('; ')}.`;
}
