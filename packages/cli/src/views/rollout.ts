import type { Rollout } from '@trueup/shared/api/rollouts';
import { align, table } from '../terminal/table.ts';
import { bold, dim, linesOf, paragraphs, section, type Text } from '../terminal/text.ts';
import { firstLine, localTime, relativeTime } from '../terminal/wording.ts';
import { describeCounts, stateText, tally } from './states.ts';

export function rolloutLines(rollout: Rollout): Text[] {
  const { kind, revision, from, step, soakingUntil, endedAt, hosts } = rollout;
  const soak = soakingUntil ? `, its soak ends ${relativeTime(soakingUntil)}` : '';
  const facts: [string, Text | undefined][] = [
    [kind === 'rollback' ? 'Rollback' : 'Rollout', bold(`to revision ${revision}${from > 0 ? `, from ${from}` : ''}`)],
    ['State', stateText(rollout.state)],
    ['Step', step > 0 ? `${step}${step === 1 ? ' (canary)' : ''}${soak}` : 'all hosts at once'],
    ['Hosts', describeCounts(tally(hosts.map(({ status }) => status)))],
    ['Started', `${localTime(rollout.startedAt)} by ${rollout.author}`],
    ['Ended', endedAt && localTime(endedAt)],
    ['Message', firstLine(rollout.message)],
  ];
  return paragraphs(
    align(facts.flatMap(([name, value]) => (value ? [[dim(name), value]] : []))),
    section('Why', linesOf(rollout.reason ?? '')),
    table(hosts, {
      HOST: (host) => host.name,
      STEP: (host) => (host.step > 0 ? `${host.step}` : ''),
      STATUS: (host) => stateText(host.status),
      NOTE: (host) => firstLine(host.message),
    }),
  );
}
