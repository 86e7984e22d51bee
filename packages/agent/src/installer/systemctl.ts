import { TrueupError } from '@trueup/shared/errors';
import type { RunCommand } from '../host/process/command.ts';
import { describeFailure, succeeded } from '../host/process/command.ts';

export async function systemctl(run: RunCommand, ...words: string[]): Promise<void> {
  const argv = ['systemctl', ...words];
  const result = await run({ argv, timeoutMs: 10 * 60_000 });
  if (!succeeded(result)) throw new TrueupError('systemctl-failed', describeFailure(`"${argv.join(' ')}"`, result));
}
