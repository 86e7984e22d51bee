// What hosts answered to a run. Every line that a host wrote stands behind a mark or an indent, so that none can pass for
// a line about another host.
import { type Outcome, type ResultGroup, RunResults } from '@trueup/shared/api/run-results';
import { exitNote, outputLines, ownMessage, statusWords } from '@trueup/shared/api/run-wording';
import type { RunHost } from '@trueup/shared/api/runs';
import { groupBy } from '@trueup/shared/group-by';
import type { StepReport } from '@trueup/shared/protocol/runs';
import { bold, dim, indent, linesOf, red, type Text } from '../terminal/text.ts';
import { count, nameSome } from '../terminal/wording.ts';
import { diffLines } from './changes.ts';
import { stateText } from './states.ts';

export type Naming = (hosts: string[]) => string;

export const everyName: Naming = (hosts) => hosts.join(', ');

/** `web-1`, or `212 hosts: web-001, web-002 and 210 more`. */
export function hostsText(hosts: string[], naming: Naming = nameSome): Text {
  return hosts.length === 1 ? bold(hosts.join()) : [bold(`${count(hosts.length, 'host')}: `), naming(hosts)];
}

/** It is as wide as the longest status, so that what follows is aligned. */
function statusColumn(status: string): Text {
  return [stateText(status, statusWords(status)), ' '.repeat('succeeded  '.length - status.length)];
}

function stepLines({ resource, status, message = '', diff }: StepReport): Text[] {
  return [[statusColumn(status), resource], ...indent([...linesOf(message), ...diffLines(resource, diff)], 4)];
}

function outcomeLines(outcome: Outcome): Text[] {
  const { steps = [], stdout, stderr } = outcome;
  return [
    ...linesOf(ownMessage(outcome)),
    ...steps.flatMap(stepLines),
    ...outputLines(stdout).map((line) => [dim('| '), line]),
    ...outputLines(stderr).map((line) => [red('! '), line]),
  ];
}

export function groupLines({ outcome, hosts }: ResultGroup, naming?: Naming): Text[] {
  const exit = exitNote(outcome);
  return [
    [statusColumn(outcome.status), hostsText(hosts, naming), exit ? dim(`  (${exit})`) : ''],
    ...indent(outcomeLines(outcome)),
  ];
}

const gistChars = 100;

/** The one line that says most about a result. */
function gistOf({ status, message = '', steps, stdout, stderr }: Outcome): string {
  if (status === 'succeeded' && steps) {
    return `${steps.filter((step) => step.status === 'changed').length} of ${count(steps.length, 'step')} changed`;
  }
  const printed = (text: string): string[] => outputLines(text).filter((line) => line.trim() !== '');
  // A failure's cause is most often the last thing that was printed.
  const cause = status === 'failed' && !steps ? printed(stderr).slice(-1) : [];
  const [first = '', ...rest] = status === 'succeeded' ? printed(stdout) : [...cause, ...printed(message)];
  const line = first.trim();
  return line.length > gistChars || (status === 'succeeded' && rest.length > 0)
    ? `${line.slice(0, gistChars)} …`
    : line;
}

/** More different results of one status than this, arriving together, are told in one line. */
const groupsTold = 10;

/** A line for each result that has just come. Equal ones share it. */
export function arrivalLines(hosts: RunHost[]): Text[] {
  const byStatus = groupBy(new RunResults(hosts).groups(), ({ outcome }) => outcome.status);
  return [...byStatus].flatMap(([status, groups]): Text[] => {
    if (groups.length > groupsTold)
      return [[statusColumn(status), hostsText(groups.flatMap((group) => group.hosts).sort())]];
    return groups.map(({ outcome, hosts: names }) => {
      const gist = gistOf(outcome);
      return [statusColumn(status), hostsText(names), gist && dim(`  | ${gist}`)];
    });
  });
}
