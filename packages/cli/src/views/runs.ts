// A run as a whole: before it starts, while it is open, and how it ended.
import type { ResultGroup, RunResults } from '@trueup/shared/api/run-results';
import {
  countsText,
  finishedOf,
  hostsOf,
  paceOf,
  type Reason,
  sortOut,
  statusWords,
  subjectOf,
  timeTaken,
  unknownAdvice,
} from '@trueup/shared/api/run-wording';
import type { RunPreview, RunSummary } from '@trueup/shared/api/runs';
import { table } from '../terminal/table.ts';
import { bold, cyan, dim, hanging, indent, paragraphs, section, type Text, yellow } from '../terminal/text.ts';
import { count, firstLine, localTime, nameSome, relativeTime } from '../terminal/wording.ts';
import { nextSteps, openAdvice, type Reader } from './run-advice.ts';
import { everyName, hostsText, type Naming } from './run-results.ts';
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
const runLink = (url: string, { id }: RunSummary): string => `${url.replace(/\/+$/, '')}/runs/${id}`;

export const startedLine = (run: RunSummary, url: string): Text => [`Started run ${run.id}: `, cyan(runLink(url, run))];

/** The head of a run that was started earlier. */
export function runHeadLines(run: RunSummary, url: string): Text[] {
  return [
    [bold(`Run ${run.id}`), ` on ${run.target}${inNamespace(run)}, started ${localTime(run.startedAt)} by ${run.by}`],
    ...indent([...subjectLines(run), dim(paceOf(run, hostsOf(run))), cyan(runLink(url, run))]),
  ];
}

export const goesOnLines = (run: RunSummary): Text[] => ['The run goes on.', ...indent(openAdvice(run))];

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

function verdictLines(run: RunSummary): Text[] {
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
export function summaryLines(run: RunSummary, results: RunResults, reader: Reader): Text[] {
  const naming = reader.wantsNames ? everyName : undefined;
  const groups = results.groups();
  const notBegun = groups.filter(({ outcome }) => !outcome.began);
  const unknown = groups.filter(({ outcome }) => outcome.status === 'unknown').flatMap(({ hosts }) => hosts);
  const drained = results.drained();
  return paragraphs(
    section(yellow(run.state === 'running' ? 'Not begun' : 'Did not run'), notRunLines(notBegun, naming)),
    section(yellow('Unknown'), unknown.length > 0 ? [hostsText(unknown, naming), unknownAdvice] : []),
    section(
      yellow(run.state === 'running' ? 'Drained' : 'Still drained'),
      drained.length > 0 ? [hostsText(drained, everyName)] : [],
    ),
    section('Next', nextSteps(run, groups, drained, reader)),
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
