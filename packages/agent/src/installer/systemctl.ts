import { TrueupError } from '@trueup/shared/errors';
import { describeFailure, succeeded } from '../host/command-failure.ts';
import type { RunCommand } from '../host/run-command.ts';

export async function systemctl(run: RunCommand, ...words: string[]): Promise<void> {
  const argv = ['systemctl', ...words];
  const result = await run({ argv, timeoutMs: 10 * 60_000 });
  if (!succeeded(result)) throw new TrueupError('systemctl-failed', describeFailure(`"${argv.join(' ')}"`, result));
}
