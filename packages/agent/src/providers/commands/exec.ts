import { existsSync } from 'node:fs';
import { parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson } from '@trueup/shared/json';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { ExecSpec } from '@trueup/shared/resources/exec';
import { onceTextOf } from '@trueup/shared/resources/once-text';
import { lookUpAccounts } from '../../host/accounts/accounts.ts';
import { withPaths } from '../../host/files/managed-paths.ts';
import { requireAnswerAlong } from '../../host/files/remote-mounts.ts';
import { mapPaced } from '../../host/paced.ts';
import type { Command, CommandResult } from '../../host/process/command.ts';
import { describeFailure, outputOf, succeeded } from '../../host/process/command.ts';
import { awaitOrphans, runTracked } from '../../host/process/orphans.ts';
import { argvOf, textOf } from '../../host/process/shell.ts';
import { failureTo } from '../common/batch.ts';
import { isExpected, needsOf } from '../common/edges.ts';
import { setpriv } from '../common/tools.ts';
import { missingAccount } from '../files/ownership.ts';
import {
  type Applied,
  defineProvider,
  Failure,
  type ProviderContext,
  sideEffects,
  type TaskContext,
  type Work,
} from '../provider.ts';

type Exec = Resource<ExecSpec>;

/** A run's own timeout comes first by this much, so that every host gives the same reason. */
const afterHaltMs = 100;

/** What its guards say. They are `unasked` where its folder or user is yet to be made. */
type GuardResult = 'run' | 'skip' | 'unasked';

const hasGuardCommand = ({ unless, only_if }: ExecSpec): boolean => unless !== undefined || only_if !== undefined;

/** Nothing is written here, so on a real machine any link may be followed, as a shell would. */
async function realPathOf(path: string, context: ProviderContext): Promise<string> {
  if (context.root !== '/') return withPaths(context, (paths) => paths.follow(path).realPath);
  requireAnswerAlong(path);
  return path;
}

async function exists(path: string, context: ProviderContext): Promise<boolean> {
  return existsSync(await realPathOf(path, context));
}

/** False where its folder or user is yet to be made. */
async function canStart({ cwd, user }: ExecSpec, context: ProviderContext): Promise<boolean> {
  if (cwd !== undefined && !(await exists(cwd, context))) {
    if (isExpected(context, `path:${cwd}`) || context.manages(cwd)) return false;
    throw new TrueupError('no-folder', `The working folder ${cwd} doesn't exist.`);
  }
  if (user === undefined || (await lookUpAccounts(context, { users: [user] })).user(user)) return true;
  if (isExpected(context, `user:${user}`)) return false;
  throw missingAccount('user', user);
}

async function commandFor(command: string | string[], { id, spec }: Exec, context: ProviderContext): Promise<Command> {
  return {
    argv: argvOf(command),
    cwd: spec.cwd === undefined ? undefined : await realPathOf(spec.cwd, context),
    env: spec.env,
    user: spec.user,
    timeoutMs: parseDuration(spec.timeout ?? '10m'),
    realPipes: true,
    origin: { resource: id, text: textOf(command) },
  };
}

async function guardSucceeds(field: 'unless' | 'only_if', exec: Exec, context: ProviderContext): Promise<boolean> {
  const result = await context.run(await commandFor(exec.spec[field] ?? '', exec, context));
  // A guard that was killed, or never started, gave no answer.
  if (result.timedOut || result.status === null || context.signal.aborted) {
    throw new TrueupError('guard-failed', describeFailure(`The "${field}" command`, result));
  }
  return result.status === 0;
}

/** The cheapest guard comes first, and the first that says no ends it. */
async function askGuards(exec: Exec, notified: boolean, context: ProviderContext): Promise<GuardResult> {
  const { spec } = exec;
  if (spec.on_notify && !notified) return 'skip';
  if (spec.creates !== undefined && (await exists(spec.creates, context))) return 'skip';
  if (!hasGuardCommand(spec)) return 'run';
  if (!(await canStart(spec, context))) return 'unasked';
  if (spec.only_if !== undefined && !(await guardSucceeds('only_if', exec, context))) return 'skip';
  return spec.unless !== undefined && (await guardSucceeds('unless', exec, context)) ? 'skip' : 'run';
}

/** The run's timeout is the command's too, so that it holds for a command that outlives the agent. */
async function runAsStep(
  name: string,
  command: Command,
  task: TaskContext,
  context: ProviderContext,
): Promise<CommandResult> {
  task.halt.throwIfAborted();
  const timeoutMs = Math.min(command.timeoutMs, task.leftMs() + afterHaltMs);
  const result = await runTracked(context, name, { ...command, timeoutMs, outlive: true, signal: task.halt });
  task.commandEnded(result);
  return result;
}

async function run(work: Work<ExecSpec, GuardResult>, context: ProviderContext): Promise<Applied | Failure> {
  const { id, spec } = work.resource;
  const { task } = context;
  // Steps of two runs may have one id, and neither waits for the other.
  const name = task ? `${task.run} ${id}` : id;
  const guards = (await awaitOrphans(context, name))
    ? await askGuards(work.resource, Boolean(work.notified), context)
    : work.observed;
  if (guards === 'skip') return { message: 'It ran on while the agent restarted.' };
  if (guards === 'unasked' || !(await canStart(spec, context)))
    return new Failure(`The working folder ${spec.cwd} doesn't exist.`);
  const command = await commandFor(spec.command, work.resource, context);
  const result = await (task
    ? runAsStep(name, command, task, context)
    : runTracked(context, name, { ...command, outlive: true, stoppable: spec.idempotent }));
  // A run keeps the output by itself.
  const shown = task ? { ...result, stdout: '', stderr: '' } : result;
  if (!succeeded(result)) return new Failure(describeFailure('The command', shown));
  if (spec.creates !== undefined && !spec.on_notify && !(await exists(spec.creates, context))) {
    return new Failure(`The command succeeded, but did not make ${spec.creates}, so it would run on every check.`);
  }
  if (spec.remember === undefined) return { message: outputOf(shown) || undefined };
  return { remember: { key: spec.remember, value: result.stdout.replace(/\r?\n$/, '') } };
}

const describe = ({ spec }: Exec): string => `$ ${textOf(spec.command).trimEnd()}`;

export const execProvider = defineProvider<ExecSpec, GuardResult>({
  kind: 'command',
  type: 'exec',
  tools: [setpriv],
  needsRealMachine: false,
  observe: (resources, context, notified) =>
    mapPaced(
      [...resources.entries()],
      ([index, exec]) => askGuards(exec, notified?.[index] ?? false, context),
      (error) => failureTo('ask its guards', error),
    ),
  diff: (resource, guards) => (guards === 'skip' ? undefined : { action: 'run', diff: describe(resource) }),
  describe,
  isGuarded: ({ spec }, notified) =>
    (notified || !spec.on_notify) && (hasGuardCommand(spec) || spec.creates !== undefined),
  apply: (work, context) =>
    mapPaced(
      work,
      (item) => run(item, context),
      (error) => failureTo('run the command', error),
    ),
  runsSiteCode: ({ spec }) => hasGuardCommand(spec),
  once({ spec }: Exec) {
    const text = onceTextOf(spec);
    return text === undefined ? undefined : { text, idempotent: spec.idempotent ?? false };
  },
  isIdempotent: ({ spec }) => spec.idempotent === true,
  invocation: ({ spec: { command, cwd = '/', user = '', env = {} } }) => ({
    text: textOf(command),
    setting: canonicalJson([cwd, user, env]),
  }),
  needs: ({ spec }) => needsOf(spec.cwd === undefined ? '/' : `${spec.cwd}/`, { owner: spec.user }),
  provides: () => [sideEffects],
  watches: ({ spec }) => (spec.creates === undefined ? [] : [{ path: spec.creates }]),
  lock: () => undefined,
});
