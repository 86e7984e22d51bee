// How the command line and the dashboard both describe a run, and read what an operator types for a task's parameter.
import { formatDuration } from '../duration.ts';
import { groupBy } from '../group-by.ts';
import type { Json } from '../json.ts';
import { type Outcome, runStatuses } from './run-results.ts';
import type { RunPreview, RunSummary } from './runs.ts';
import type { TaskParam } from './tasks.ts';
import { shellWord } from './wording.ts';

/** What a preview and a run have in common. */
export type Terms = Omit<RunPreview, 'hosts' | 'steps' | 'digest'>;

const hostCount = (amount: number): string => `${amount} ${amount === 1 ? 'host' : 'hosts'}`;

/** As it would be typed at a shell. */
export function commandText(command: string | string[]): string {
  return typeof command === 'string' ? command : command.map(shellWord).join(' ');
}

/** A parameter's value, as it is typed. */
export const paramText = (value: Json): string => (typeof value === 'string' ? value : JSON.stringify(value));

/** The values that a parameter takes: `integer`, or `small | large`. */
export function valuesOf({ type = 'any', choices, pattern }: TaskParam): string {
  return choices?.map(paramText).join(' | ') ?? (pattern === undefined ? type : `${type} like ${pattern}`);
}

export function needOf({ default: fallback }: TaskParam): string {
  if (fallback === undefined) return 'required';
  return fallback === null ? 'optional' : `default ${JSON.stringify(fallback)}`;
}

/** The value that typed text stands for. Text that doesn't fit the type stays text, so that the server says what is wrong. */
export function paramValue(param: TaskParam | undefined, text: string): Json {
  const choice = param?.choices?.find((each) => paramText(each) === text);
  if (choice !== undefined) return choice;
  const type = param?.type ?? 'any';
  const isText = type === 'any' ? typeof (param?.default ?? '') === 'string' : type === 'string';
  if (isText) return text;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** `uptime`, or `task patch security_only=true`. */
export function subjectOf({ command, task, params = {} }: Terms): string {
  if (command !== undefined) return commandText(command);
  return [
    `task ${task}`,
    ...Object.entries(params).map(([name, value]) => `${name}=${shellWord(paramText(value))}`),
  ].join(' ');
}

/** `As root, 2 hosts at a time, for up to 10m each. The first failure stops it.` It is said of a run on `hosts` hosts. */
export function paceOf(terms: Terms, hosts: number): string {
  const { command, user = 'root', batch, maxFailed, spread, drain, timeout, waitOffline } = terms;
  const inTurns = batch < hosts;
  const isSpread = hosts > 1 && spread !== undefined;
  const manner = [
    command === undefined ? `From revision ${terms.revision}` : `As ${user}`,
    inTurns && `${hostCount(batch)} at a time`,
    isSpread && `one ${spread} at a time`,
    hosts > 1 && !inTurns && !isSpread && 'all at once',
    drain && 'drained first',
    `for up to ${timeout}${hosts > 1 ? ' each' : ''}`,
  ];
  const threshold = maxFailed === 0 ? 'The first failure stops it.' : `It stops if more than ${maxFailed} fail.`;
  return [
    `${manner.filter(Boolean).join(', ')}.`,
    (inTurns || isSpread) && (maxFailed < hosts - 1 ? threshold : "Failures don't stop it."),
    waitOffline !== undefined && `It waits ${waitOffline} for offline hosts.`,
  ]
    .filter(Boolean)
    .join(' ');
}

export interface Reason {
  reason: string;
  hosts: string[];
}

/** A preview's hosts: those that would run it, and by reason those that would wait or be skipped. */
export function sortOut({ hosts }: RunPreview): { running: string[]; waiting: Reason[]; skipped: Reason[] } {
  const byReason = (key: 'waits' | 'skipped'): Reason[] =>
    [...groupBy(hosts, (host) => host[key])].flatMap(([reason, alike]) =>
      reason === undefined ? [] : { reason, hosts: alike.map(({ name }) => name) },
    );
  return {
    running: hosts.filter(({ skipped }) => skipped === undefined).map(({ name }) => name),
    waiting: byReason('waits'),
    skipped: byReason('skipped'),
  };
}

export const statusWords = (status: string): string => status.replace('-', ' ');

export const hostsOf = ({ counts }: RunSummary): number => Object.values(counts).reduce((sum, each) => sum + each, 0);

/** How many hosts have their result. */
export const finishedOf = (run: RunSummary): number =>
  hostsOf(run) - (run.counts.waiting ?? 0) - (run.counts.running ?? 0);

/** `298 succeeded, 2 timed out`. */
export function countsText({ counts }: RunSummary): string {
  return runStatuses.flatMap((status) => (counts[status] ? `${counts[status]} ${statusWords(status)}` : [])).join(', ');
}

/** How long a run or one of its hosts took, once it has ended. */
export function timeTaken({ startedAt, endedAt }: { startedAt?: string; endedAt?: string }): string | undefined {
  if (startedAt === undefined || endedAt === undefined) return undefined;
  const ms = Date.parse(endedAt) - Date.parse(startedAt);
  return formatDuration(ms < 1000 ? ms : Math.round(ms / 1000) * 1000);
}

/** `exit code 3`, where the status doesn't imply it. */
export function exitNote({ exitCode }: Outcome): string | undefined {
  return exitCode ? `exit code ${exitCode}` : undefined;
}

/** A host's message, unless it only repeats that of a step. */
export function ownMessage({ message = '', steps = [] }: Outcome): string {
  return steps.some((step) => step.message && message.endsWith(step.message)) ? '' : message;
}

/** The lines that a command printed. Many programs end theirs with a carriage return too, which means nothing here. */
export function outputLines(output: string): string[] {
  return output === '' ? [] : output.replace(/\r?\n$/, '').split(/\r?\n/);
}

export const unknownAdvice = 'It may have run in part, or whole. Look at the host before you run it again.';
export const hiddenOutputNote = 'This token may not read what the hosts printed.';
