import { chmodSync, existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { formatDuration } from '@trueup/shared/duration';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { CustomProvider } from '@trueup/shared/protocol/catalog';
import {
  type Command,
  type CommandResult,
  describeFailure,
  standardPath,
  succeeded,
} from '../../host/process/command.ts';
import { runTracked } from '../../host/process/orphans.ts';
import type { ProviderContext } from '../provider.ts';
import type { AnswerLine, CallHeader, ObserveLine } from './protocol.ts';
import { type Answers, readAnswers } from './read-answers.ts';

export interface Program {
  definition: CustomProvider;
  namespace: string;
}

export interface CallResult {
  /** In the order of the lines. */
  answers: AnswerLine[];
  /** How long the provider as a whole wants to be left alone. */
  pauseMs: number | undefined;
  timedOut: boolean;
}

export function headerFor({ definition, namespace }: Program, call: CallHeader['call'], stateDir: string): CallHeader {
  const { protocol, type } = definition;
  return { protocol, call, type, state_dir: join(stateDir, 'providers', namespace, type) };
}

/** One process for one batch: nothing is left of a provider that went wrong. */
export function runProgram(
  { program, timeoutMs }: CustomProvider,
  header: CallHeader,
  lines: { id?: string }[],
  context: ProviderContext,
): Promise<CommandResult> {
  const { blobs, run, signal, stateDir } = context;
  const path = blobs.pathOf(program.digest);
  if (!(statSync(path).mode & 0o100)) chmodSync(path, 0o700);
  mkdirSync(header.state_dir, { recursive: true, mode: 0o700 });
  // Node takes a program's module format from the nearest package.json. This one leaves it to the program's syntax.
  const manifest = join(stateDir, 'package.json');
  if (!existsSync(manifest)) writeFileSync(manifest, '{}\n');
  const command: Command = {
    argv: [path],
    // So `#!/usr/bin/env node` works on a host whose only Node is the agent's.
    env: { PATH: `${standardPath}:${dirname(process.execPath)}` },
    input: [header, ...lines].map((line) => `${JSON.stringify(line)}\n`).join(''),
    timeoutMs,
    outputBytes: limits.providerOutputBytes,
    signal,
    origin: { resource: lines[0]?.id ?? '', text: `the provider ${header.type}: ${header.call}` },
  };
  return header.call === 'apply' ? runTracked(context, header.state_dir, command) : run(command);
}

function describeNoAnswer({ type, timeoutMs }: CustomProvider, result: CommandResult): string {
  const subject = `The provider ${type} gave no answer${result.timedOut ? ` within ${formatDuration(timeoutMs)}` : ''}. It`;
  return describeFailure(subject, { ...result, stdout: '' });
}

function answersIn(result: CommandResult, header: CallHeader, lines: ObserveLine[]): Answers {
  const { stdout } = result;
  if (result.truncated && Buffer.byteLength(stdout) > limits.providerOutputBytes) {
    throw new TrueupError('provider-protocol', `printed more than ${limits.providerOutputBytes} bytes.`);
  }
  // What it answered before it crashed or hung still counts, but not a line that it didn't finish.
  const output = succeeded(result) ? stdout : stdout.slice(0, stdout.lastIndexOf('\n') + 1);
  return readAnswers(output, header, new Set(lines.map(({ id }) => id)));
}

/** It never rejects: whatever goes wrong becomes the answer for this batch. */
export async function callProgram(
  program: Program,
  call: CallHeader['call'],
  lines: ObserveLine[],
  context: ProviderContext,
): Promise<CallResult> {
  const { definition } = program;
  const header = headerFor(program, call, context.stateDir);
  let timedOut = false;
  try {
    const result = await runProgram(definition, header, lines, context);
    timedOut = result.timedOut;
    const { byId, forTheRest = { error: describeNoAnswer(definition, result) } } = answersIn(result, header, lines);
    const pauseMs = 'retry_after_ms' in forTheRest ? forTheRest.retry_after_ms : undefined;
    return { answers: lines.map(({ id }) => byId.get(id) ?? forTheRest), pauseMs, timedOut };
  } catch (error) {
    const fault = error instanceof TrueupError ? error.message : `can't be started: ${messageOf(error)}`;
    const answer = { error: `The provider ${definition.type} ${fault}` };
    return { answers: lines.map(() => answer), pauseMs: undefined, timedOut };
  }
}
