// A run as a whole: before it starts, while it is open, and how it ended.
import type { ResultGroup, RunResults } from '@trueup/shared/api/run-results';
import {
  countsText,
  finishedOf,
  hostsOf,
  paceOf,
  paramText,
  type Reason,
  sortOut,
  statusWords,
  subjectOf,
  timeTaken,
  unknownAdvice,
} from '@trueup/shared/api/run-wording';
import type { RunPreview, RunSummary } from '@trueup/shared/api/runs';
import { align, table } from '../terminal/table.ts';
import { bold, cyan, dim, hanging, indent, paragraphs, section, type Text, yellow } from '../terminal/text.ts';
import { count, firstLine, localTime, nameSome, relativeTime, shellWord } from '../terminal/wording.ts';
import { hostsText, type Naming } from './run-results.ts';
import { stateText } from './states.ts';

/** Whoever is asked should see the hosts. Past this many, a count says more than the names. */
const namesInPreview = 50;
const reasonsShown = 10;

function reasonLines(reasons: Reason[], naming?: Naming): Text[] {
  const shown = naming || reasons.length <= reasonsShown + 1 ? reasons : reasons.slice(0, reasonsShown);
  const others = reasons.slice(shown.length).flatMap(({ hosts }) => hosts);
  return [...shown, ...(others.length > 0 ? [{ hosts: others, reason: 'For other reasons.' }] : [])].flatMap(
    ({ hosts, reason }) => hanging([hostsText(hosts, naming), '  '], reason),
  );
}

const subjectLines = (terms: RunPreview | RunSummary): Text[] => hanging(terms.task ? '' : dim('$ '), subjectOf(terms));

const inNamespace = ({ namespace }: RunPreview | RunSummary): string =>
  namespace === 'default' ? '' : ` in ${namespace}`;

export function previewLines(preview: RunPreview): Text[] {
  const { running, waiting, skipped } = sortOut(preview);
  const share = `${skipped.length > 0 ? `${running.length} of ` : ''}${count(preview.hosts.length, 'host')}`;
  const names = running.length <= namesInPreview ? running.join(', ') : nameSome(running);
  return paragraphs(
    [
      [bold(`Run on ${share}${inNamespace(preview)}`), names ? `: ${names}` : '.'],
      ...indent([
        ...subjectLines(preview),
        ...indent((preview.steps ?? []).map((step, at) => [dim(`${at + 1}. `), step])),
        dim(paceOf(preview, running.length)),
      ]),
    ],
    section(yellow('Will wait'), reasonLines(waiting)),
    section(yellow('Will be skipped'), reasonLines(skipped)),
  );
}

/** It holds no token, so it can go into a log or a chat. */
export const runLink = (url: string, { id }: RunSummary): string => `${url.replace(/\/+$/, '')}/runs/${id}`;

export const startedLine = (run: RunSummary, url: string): Text => [`Started run ${run.id}: `, cyan(runLink(url, run))];

/** The head of a run that was started earlier. */
export function runHeadLines(run: RunSummary, url: string): Text[] {
  return [
    [bold(`Run ${run.id}`), ` on ${run.target}${inNamespace(run)}, started ${localTime(run.startedAt)} by ${run.by}`],
    ...indent([...subjectLines(run), dim(paceOf(run, hostsOf(run))), cyan(runLink(url, run))]),
  ];
}

const advice = (rows: [words: string, why: string][]): Text[] =>
  align(rows.map(([words, why]) => [`trueup ${words}`, dim(`# ${why}`)]));

const openAdvice = ({ id }: RunSummary): [string, string][] => [
  [`runs watch ${id}`, 'watch it'],
  [`runs cancel ${id}`, 'stop it'],
];

export const goesOnLines = (run: RunSummary): Text[] => ['The run goes on.', ...indent(advice(openAdvice(run)))];

export function progressLine(run: RunSummary): string {
  return `${finishedOf(run)} of ${count(hostsOf(run), 'host')} done: ${countsText(run)}. ${firstLine(run.message)}`;
}

/** The hosts that the run never came to are listed in brief. They have no output, only a reason. */
function notRunLines(groups: ResultGroup[], naming?: Naming): Text[] {
  const reasons = groups.map(({ hosts, outcome: { status, message } }) => ({
    hosts,
    reason: message ? `${statusWords(status)}: ${message}` : statusWords(status),
  }));
  return reasonLines(reasons, naming);
}

const hostsInCommand = 10;

/** The same run again, on other hosts. */
function againWords(run: RunSummary, hosts: string[]): string {
  const { namespace, command, task, params = {}, user, timeout, batch, maxFailed } = run;
  const inTurns = task === undefined && batch < hosts.length;
  const words = [
    ['run', hosts.join()],
    namespace === 'default' ? [] : ['--namespace', namespace],
    user === undefined ? [] : ['--user', user],
    task !== undefined || timeout === '10m' ? [] : ['--timeout', timeout],
    inTurns ? ['--batch', `${batch}`, '--max-failed', `${maxFailed}`] : [],
    command === undefined ? ['--task', `${task}`] : ['--', command].flat(),
    Object.entries(params).flatMap(([name, value]) =>
      value === null ? [] : ['--param', `${name}=${paramText(value)}`],
    ),
  ];
  return words.flat().map(shellWord).join(' ');
}

function nextSteps(run: RunSummary, groups: ResultGroup[], drained: string[]): Text[] {
  if (run.state === 'running') return section('Next', advice(openAdvice(run)));
  const hostsWhere = (fits: (group: ResultGroup) => boolean): string[] =>
    groups
      .filter(fits)
      .flatMap(({ hosts }) => hosts)
      .sort();
  const rows: [string, string][] = [];
  const offer = (hosts: string[], statuses: string[], why: string): void => {
    if (hosts.length === 0) return;
    const filter = statuses.filter((status) => run.counts[status]).map((status) => `--status ${status}`);
    if (hosts.length <= hostsInCommand) rows.push([againWords(run, hosts), why]);
    else rows.push([`runs show ${run.id} ${filter.join(' ')}`, `name all ${hosts.length}`]);
  };
  const failing = ['failed', 'timed-out'];
  offer(
    hostsWhere(({ outcome }) => failing.includes(outcome.status)),
    failing,
    'try again where it failed',
  );
  offer(
    hostsWhere(({ outcome }) => !outcome.began),
    ['skipped', 'expired', 'cancelled'],
    'run it where it did not run',
  );
  for (const host of drained.slice(0, hostsInCommand)) rows.push([`hosts undrain ${host}`, 'once it can serve again']);
  const isAnyOffline = groups.some(
    ({ outcome }) => outcome.status === 'skipped' && /offline/.test(outcome.message ?? ''),
  );
  return section('Next', [
    ...advice(rows),
    ...(isAnyOffline ? [dim('With --wait-offline 1h, a run waits for hosts that are offline.')] : []),
  ]);
}

export function verdictLines(run: RunSummary): Text[] {
  const taken = timeTaken(run);
  const standing = { running: 'is running', succeeded: 'succeeded', failed: 'failed', cancelled: 'was cancelled' }[
    run.state
  ];
  return [
    bold(['The run ', stateText(run.state, standing), taken ? ` after ${taken}` : '', `: ${countsText(run)}.`]),
    ...(run.message ? hanging('', run.message) : []),
  ];
}

/** What is left to do, and the verdict, which comes last so that it stays on the screen. */
export function summaryLines(run: RunSummary, results: RunResults, naming?: Naming): Text[] {
  const groups = results.groups();
  const notBegun = groups.filter(({ outcome }) => !outcome.began);
  const unknown = groups.filter(({ outcome }) => outcome.status === 'unknown').flatMap(({ hosts }) => hosts);
  const drained = results.drained();
  const everyName: Naming = (hosts) => hosts.join(', ');
  return paragraphs(
    section(yellow(run.state === 'running' ? 'Not begun' : 'Did not run'), notRunLines(notBegun, naming)),
    section(yellow('Unknown'), unknown.length > 0 ? [hostsText(unknown, naming), unknownAdvice] : []),
    section(
      yellow(run.state === 'running' ? 'Drained' : 'Still drained'),
      drained.length > 0 ? [hostsText(drained, everyName)] : [],
    ),
    nextSteps(run, groups, drained),
    verdictLines(run),
  );
}

const subjectChars = 50;

function briefSubject(run: RunSummary): string {
  const line = firstLine(subjectOf(run));
  return line.length > subjectChars ? `${line.slice(0, subjectChars)}…` : line;
}

export function runTable(runs: RunSummary[]): Text[] {
  if (runs.length === 0) return ['No runs.'];
  return table(runs, {
    ID: ({ id }) => id,
    STARTED: ({ startedAt }) => localTime(startedAt),
    BY: ({ by }) => by,
    NAMESPACE: ({ namespace }) => (runs.some((run) => run.namespace !== 'default') ? namespace : ''),
    TARGET: ({ target }) => target,
    WHAT: briefSubject,
    STATE: ({ state }) => stateText(state),
    HOSTS: countsText,
  });
}

export function openRunsSection(runs: RunSummary[]): Text[] {
  return section(
    'Open runs',
    runs.flatMap((run) => [
      [
        bold(run.id),
        `  ${briefSubject(run)}  `,
        dim(`on ${run.target}${inNamespace(run)}, started ${relativeTime(run.startedAt)} by ${run.by}`),
      ],
      ...indent(hanging(`${countsText(run)}.${run.message ? ' ' : ''}`, run.message ?? '')),
    ]),
  );
}
