import { namedAs, rolloutTitle } from '@trueup/shared/api/rollout-wording';
import type { OpenRollout, Rollout } from '@trueup/shared/api/rollouts';
import type { ReplyOf } from '@trueup/shared/api/routes';
import { align, table } from '../terminal/table.ts';
import { bold, dim, linesOf, paragraphs, section, type Text } from '../terminal/text.ts';
import { firstLine, localTime, relativeTime } from '../terminal/wording.ts';
import { openSection, waitLines } from './open-rollouts.ts';
import { describeCounts, stateText, tally } from './states.ts';

function stepText({ step, canaryStep = step === 1, soakingUntil, hosts, limit }: Rollout): string {
  if (step === 0) return hosts.length === 0 && limit === undefined ? 'all hosts at once' : 'none taken';
  return `${step}${canaryStep ? ' (canary)' : ''}${soakingUntil ? `, its soak ends ${relativeTime(soakingUntil)}` : ''}`;
}

function hostLines({ hosts, waits, reason }: Rollout): Text[] {
  return paragraphs(
    waits ? section('What it waits for', waitLines(waits)) : section('Why', linesOf(reason ?? '')),
    table(hosts, {
      HOST: (host) => host.name,
      STEP: (host) => (host.step > 0 ? `${host.step}` : ''),
      STATUS: (host) => stateText(host.status),
      'CANARY FOR': (host) => host.canaryFor?.join(', '),
      NOTE: (host) => firstLine(host.message),
    }),
  );
}

const countsOf = ({ hosts }: Rollout): string => describeCounts(tally(hosts.map(({ status }) => status)));

function entryLines(rollout: Rollout): Text[] {
  const { kind, revision, from, endedAt, limit, limitedTo, waits } = rollout;
  const facts: [string, Text | undefined][] = [
    [kind === 'rollback' ? 'Rollback' : 'Rollout', bold(`to revision ${revision}${from > 0 ? `, from ${from}` : ''}`)],
    ['State', stateText(rollout.state)],
    ['Limit', limit && `${limit}${waits && !limitedTo ? ', until it was promoted' : ''}`],
    ['Step', stepText(rollout)],
    ['Hosts', countsOf(rollout)],
    ['Started', `${localTime(rollout.startedAt)} by ${rollout.author}`],
    ['Ended', endedAt && localTime(endedAt)],
    ['Message', firstLine(rollout.message)],
  ];
  return paragraphs(align(facts.flatMap(([name, value]) => (value ? [[dim(name), value]] : []))), hostLines(rollout));
}

function besideLines(rollout: Rollout | undefined): Text[] {
  if (!rollout) return [];
  const { state, endedAt } = rollout;
  const summary = [
    stateText(rollout.hasFailed && rollout.beside === 'inputs' ? 'kept back' : state),
    endedAt ? ` at ${localTime(endedAt)}` : '',
    rollout.hosts.length > 0 ? `: ${countsOf(rollout)}` : '',
  ];
  // Its hosts are pending, and point here for what they wait for.
  const isLeft = rollout.beside === 'catch-up' && state === 'aborted';
  const advice = isLeft ? ['No step will come for the late hosts. Apply the site again for them.'] : [];
  return section(rolloutTitle(namedAs(rollout)), paragraphs([summary, ...advice], hostLines(rollout)));
}

/** `open` are the namespace's open rollouts. Those that the reply doesn't show in full are added in brief. */
export function rolloutLines(reply: ReplyOf<'GET /namespaces/:namespace/rollout'>, open: OpenRollout[]): Text[] {
  const { rollout, catchUp, inputs } = reply;
  if (!rollout) return ['There is no rollout.'];
  const isShown = ({ kind, waits }: OpenRollout): boolean =>
    kind === 'inputs' ? waits.message === inputs?.waits?.message : kind === 'apply' || catchUp !== undefined;
  const others = open.filter((each) => !isShown(each));
  return paragraphs(entryLines(rollout), besideLines(catchUp), besideLines(inputs), openSection(others));
}
