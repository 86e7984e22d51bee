// What the package lists that a host already has say about updates. `apt-updates.ts` and `dnf-updates.ts` ask the
// system's own tools, so its pins and priorities count. The host's report and `package_upgrade` both read this.
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { describeFailure, type RunCommand } from '../process/command.ts';

export interface Update {
  name: string;
  installed: string;
  candidate: string;
  security: boolean;
}

export interface AvailableUpdates {
  updates: Update[];
  /** False if no source marks its security updates. Then there may be some, though none is listed. */
  knowsSecurity: boolean;
}

/** The versions of each installed package, the newest last. rpm keeps several of a kernel. */
export type InstalledVersions = Map<string, string[]>;

/** The whole output of a tool that only reads. `statuses` are the exit codes that count as success. */
export async function query(run: RunCommand, argv: string[], statuses = [0]): Promise<string> {
  const result = await run({ argv, timeoutMs: limits.systemToolMs, outputBytes: limits.systemListingBytes });
  if (result.status !== null && statuses.includes(result.status) && !result.truncated) return result.stdout;
  throw new TrueupError('tool-failed', describeFailure(argv[0] ?? '', { ...result, stdout: '' }));
}
