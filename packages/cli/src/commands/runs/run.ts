import { paramValue } from '@trueup/shared/api/run-wording';
import type { RunRequest } from '@trueup/shared/api/runs';
import { systemClock } from '@trueup/shared/clock';
import { randomId } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { readRun, requiringRuns, startRun } from '../../api/runs.ts';
import { duration, examples, type JsonFlag, jsonOption, pairs } from '../../command-line/options.ts';
import { deferringSignals } from '../../command-line/stop-signal.ts';
import { printRunJson } from '../../runs/print.ts';
import { watchRun } from '../../runs/watch.ts';
import { stderr, stdout } from '../../terminal/output.ts';
import { confirm } from '../../terminal/question.ts';
import { reportError } from '../../terminal/report-error.ts';
import { canBePasted, shellWord } from '../../terminal/wording.ts';
import { goesOnLines, previewLines, startedLine } from '../../views/runs.ts';

interface Flags
  extends JsonFlag,
    Pick<RunRequest, 'task' | 'batch' | 'maxFailed' | 'timeout' | 'user' | 'waitOffline'> {
  yes?: boolean;
  detach?: boolean;
  param?: Record<string, string>;
}

function share(text: string): number | string {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  if (/^(100|[1-9]?\d)%$/.test(text)) return text;
  throw new InvalidArgumentError('It must be a number of hosts, or a share of them such as 25%.');
}

function positiveShare(text: string): number | string {
  if (/^0+%?$/.test(text)) throw new InvalidArgumentError('It must be more than zero.');
  return share(text);
}

export function define(command: Command): void {
  command
    .description('Run a command or a task once, on the hosts that a target matches now. It shows them, and asks first.')
    .usage('[options] <target> -- <command...>\n       trueup run [options] <target> --task <name>')
    .argument('<target>', 'The hosts, written as in a policy: a group, a name, a glob, or "all".')
    .argument('[command...]', 'After "--". One word is text for /bin/sh, and several are a list of arguments.')
    .option('--task <name>', 'Run this task of the site. "trueup tasks" lists them.')
    .option('--param <key=value>', "A task's parameter. It may be repeated.", pairs)
    .option('-y, --yes', "Don't ask first. Needed where there is no terminal.")
    .option('--batch <hosts>', "How many run at one time: N or N%. Default: the task's, or all.", positiveShare)
    .option('--max-failed <hosts>', "If more fail, no other begins: N or N%. Default: the task's, or all.", share)
    .option('--timeout <duration>', "When to kill it on a host. Default: the task's, or 10m.", duration)
    .addOption(new Option('--user <name>', 'Who runs the command. Default: root.').conflicts('task'))
    .option('--wait-offline <duration>', 'Wait this long for offline hosts. Default: they are skipped.', duration)
    .option('--detach', 'Return as soon as it has started.')
    .addOption(jsonOption())
    .showHelpAfterError('A command and its own flags go after "--": trueup run web --yes -- ls -l')
    .addHelpText(
      'after',
      examples(
        'trueup run web -- uptime',
        "trueup run all --yes -- 'df -h / | tail -1'",
        'trueup run web --batch 10% --max-failed 0 -- systemctl restart nginx',
        'trueup run web --task patch --param security_only=false',
      ),
    )
    .action(async (target: string, words: string[], flags: Flags) => {
      const line = commandLine(target, words, flags, process.argv.slice(2));
      await requiringRuns(run(connect(command), { target, command: line }, flags));
    });
}

/** It keeps every flag, since a command without its --batch would go to all hosts at once. */
function dashesAdvice(words: string[], typed: string[]): string {
  const at = typed.length - words.length;
  const endsWithCommand = words.every((word, index) => word === typed[at + index]);
  if (!endsWithCommand || !typed.every(canBePasted))
    return 'Put "--" before the command, and the flags of "trueup run" before that.';
  return `Put "--" before the command: trueup ${typed.toSpliced(at, 0, '--').map(shellWord).join(' ')}`;
}

/** Commander drops the `--`. Without one, a flag that was meant for the command would be taken for one of ours. */
function commandLine(target: string, words: string[], { task, param }: Flags, typed: string[]): RunRequest['command'] {
  const refuse = (message: string): never => {
    throw new TrueupError('usage', message);
  };
  const start = `trueup run ${shellWord(target)}`;
  const afterDashes = typed.includes('--') ? typed.length - typed.indexOf('--') - 1 : 0;
  if (target.trim() === '' || afterDashes > words.length)
    refuse('Name the hosts before "--": trueup run web -- uptime');
  if (task !== undefined && afterDashes > 0) refuse('Give either a command or --task, not both.');
  if (task === undefined && afterDashes === 0 && ['list', 'show', 'watch', 'cancel'].includes(target)) {
    refuse(`Did you mean "trueup runs ${target}"? For hosts of that name, put "--" before the command.`);
  }
  if (task === undefined && afterDashes === 0 && words.length > 0) refuse(dashesAdvice(words, typed));
  if (afterDashes < words.length) refuse('Name one target. Join several with commas: web-1,web-2');
  if (task !== undefined) return undefined;
  if (param) refuse('--param goes with --task.');
  const [first = ''] = words;
  if (first.trim() === '') refuse(`Say what to run: "${start} -- COMMAND", or "${start} --task NAME".`);
  return words.length === 1 ? first : words;
}

/** All that is typed is text. The task says which parameters are numbers, lists and the like. */
async function typedParams(client: Client, { task, param }: Flags): Promise<RunRequest['params']> {
  if (!param) return undefined;
  const { tasks } = await client.call('GET /namespaces/:namespace/tasks');
  const declared = tasks.find(({ name }) => name === task)?.params ?? [];
  return Object.fromEntries(
    Object.entries(param).map(([key, text]) => [
      key,
      paramValue(
        declared.find(({ name }) => name === key),
        text,
      ),
    ]),
  );
}

async function run(client: Client, what: Pick<RunRequest, 'target' | 'command'>, flags: Flags): Promise<void> {
  const { task, batch, maxFailed, timeout, user, waitOffline } = flags;
  const request = {
    ...what,
    task,
    params: await typedParams(client, flags),
    batch,
    maxFailed,
    timeout,
    user,
    waitOffline,
  };
  const preview = await client.call('POST /namespaces/:namespace/run-previews', { body: request });
  const lines = [...previewLines(preview), ''];
  if (!flags.json) stdout.print(lines);
  if (!flags.yes) {
    // Whoever is asked must see the hosts, also when stdout goes elsewhere.
    if (process.stdin.isTTY && (flags.json || !process.stdout.isTTY)) stderr.print(lines);
    await confirm('Run this?', 'Nothing was run: there is no terminal to ask on. Add --yes to run without asking.');
  }

  await deferringSignals(async (stop) => {
    const body = { ...request, previewed: preview.digest, key: randomId() };
    const started = await startRun(client, body, systemClock, stop).catch((error: unknown) => {
      // The signal ends the process before an error would be reported.
      if (stop.aborted) reportError(error, flags.json === true);
      throw error;
    });
    (flags.json ? stderr : stdout).print([startedLine(started, client.config.url)]);
    if (!flags.detach) return watchRun(client, started, flags, stop);
    if (flags.json) printRunJson(await readRun(client, started.id));
    else stdout.print(goesOnLines(started));
  });
}
