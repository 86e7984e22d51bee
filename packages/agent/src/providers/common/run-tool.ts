import { sleep } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Command, CommandResult } from '../../host/process/command.ts';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import type { ProviderContext } from '../provider.ts';

export type ToolContext = Pick<ProviderContext, 'run' | 'clock' | 'signal'>;

export interface ToolOptions extends Partial<Omit<Command, 'argv'>> {
  /** What the tool says when another program has its lock. It is then run again, until the lock is free. */
  locked?: RegExp;
}

const lockRetryMs = 2000;

export async function runTool(context: ToolContext, argv: string[], options: ToolOptions = {}): Promise<CommandResult> {
  const { locked, ...command } = options;
  const deadline = context.clock.elapsed() + limits.systemLockMs;
  for (;;) {
    const result = await context.run({ argv, timeoutMs: limits.systemToolMs, ...command });
    if (succeeded(result) || !locked?.test(result.stderr) || context.clock.elapsed() > deadline) return result;
    await sleep(context.clock, lockRetryMs, context.signal);
    if (context.signal.aborted) return result;
  }
}

/** The whole output of a tool that must succeed. `statuses` are the exit codes that count as success. */
export async function toolOutput(
  context: ToolContext,
  argv: string[],
  { statuses = [0], ...options }: ToolOptions & { statuses?: number[] } = {},
): Promise<string> {
  const result = await runTool(context, argv, { outputBytes: limits.systemListingBytes, ...options });
  const tool = argv[0] ?? '';
  if (result.status === null || !statuses.includes(result.status)) {
    throw new TrueupError('tool-failed', describeFailure(tool, result));
  }
  if (result.truncated) {
    throw new TrueupError('tool-output-too-large', `${tool} printed more than ${limits.systemListingBytes} bytes.`);
  }
  return result.stdout;
}
