// The commands that a run's summary offers. They get pasted into shells, so each must do just what the run did.
import type { ResultGroup } from '@trueup/shared/api/run-results';
import { commandText, paramText } from '@trueup/shared/api/run-wording';
import type { RunStatus, RunSummary } from '@trueup/shared/api/runs';
import { limits } from '@trueup/shared/limits';
import { align } from '../terminal/table.ts';
import { dim, indent, type Text } from '../terminal/text.ts';
import { canBePasted, shellWord } from '../terminal/wording.ts';

/** Whom the summary is for. */
export interface Reader {
  /** The namespace of their config or their flag. */
  namespace?: string;
  /** A runner may not set a task's pace. */
  isRunner?: boolean;
  /** They asked for each host's name. */
  wantsNames?: boolean;
}

export const openAdvice = ({ id }: RunSummary): Text[] =>
  align([
    [`trueup runs watch ${id}`, dim('# watch it')],
    [`trueup runs cancel ${id}`, dim('# stop it')],
  ]);

/** The run may have gone more carefully than its task asks, and nothing says whether it did. So its pace is spelled out. */
function paceWords({ task, batch, maxFailed, spread, timeout }: RunSummary, hosts: number): string[] {
  const inTurns = batch < hosts;
  return [
    inTurns ? ['--batch', `${batch}`] : [],
    inTurns || (spread !== undefined && hosts > 1) ? ['--max-failed', `${maxFailed}`] : [],
    timeout === (task === undefined ? '10m' : '1h') ? [] : ['--timeout', timeout],
  ].flat();
}

function workWords({ command, task, params = {} }: RunSummary): string[] {
  // One word is read by a shell, so a list of one needs quotes of its own.
  if (command !== undefined) return ['--', command.length === 1 ? commandText(command) : command].flat();
  const given = Object.entries(params).filter(([, value]) => value !== null);
  return ['--task', `${task}`, ...given.flatMap(([name, value]) => ['--param', `${name}=${paramText(value)}`])];
}

/** The same run again, on other hosts. */
function againWords(run: RunSummary, hosts: string[], reader: Reader): string[] {
  const { namespace, user } = run;
  return [
    ['trueup', 'run', hosts.join()],
    namespace === 'default' && (reader.namespace ?? 'default') === 'default' ? [] : ['--namespace', namespace],
    user === undefined ? [] : ['--user', user],
    reader.isRunner ? [] : paceWords(run, hosts.length),
    workWords(run),
  ].flat();
}

/** The reason has a line of its own. An interactive zsh knows no comments, and would add one to the command's arguments. */
const offer = (why: string, ...lines: string[]): Text[] => [dim(`${why}:`), ...indent(lines)];

const hostsInCommand = 10;

function againLines(run: RunSummary, groups: ResultGroup[], why: string, reader: Reader): Text[] {
  const hosts = groups.flatMap((group) => group.hosts).sort();
  if (hosts.length === 0 || (reader.wantsNames && hosts.length > limits.limitTerms)) return [];
  if (hosts.length > hostsInCommand && !reader.wantsNames) {
    const filter = [...new Set(groups.map(({ outcome }) => `--status ${outcome.status}`))];
    return offer(`${why}, first list those ${hosts.length} hosts`, `trueup runs show ${run.id} ${filter.join(' ')}`);
  }
  const words = againWords(run, hosts, reader);
  return words.every(canBePasted)
    ? offer(why, words.map(shellWord).join(' '))
    : offer(`${why}, repeat your command with this target`, hosts.join());
}

const failures: RunStatus[] = ['failed', 'timed-out'];

export function nextSteps(run: RunSummary, groups: ResultGroup[], drained: string[], reader: Reader): Text[] {
  if (run.state === 'running') return openAdvice(run);
  const failed = groups.filter(({ outcome }) => failures.includes(outcome.status));
  const notBegun = groups.filter(({ outcome }) => !outcome.began);
  const isAnyOffline = notBegun.some(
    ({ outcome }) => outcome.status === 'skipped' && /offline/.test(outcome.message ?? ''),
  );
  const undrains = drained.slice(0, hostsInCommand).map((host) => `trueup hosts undrain ${host}`);
  return [
    ...againLines(run, failed, 'To try again where it failed', reader),
    ...againLines(run, notBegun, 'To run it where it did not run', reader),
    ...(isAnyOffline ? [dim('With --wait-offline 1h, a run waits for hosts that are offline.')] : []),
    ...(undrains.length > 0 ? offer('Once a host can serve again', ...undrains) : []),
  ];
}
