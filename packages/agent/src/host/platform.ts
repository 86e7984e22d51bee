import { existsSync } from 'node:fs';
import { TrueupError } from '@trueup/shared/errors';

/** Why the agent can't manage such a machine, if it can't. It reaches every managed file through /proc. */
export function platformFault(platform: string, hasProc: boolean): string | undefined {
  if (platform !== 'linux') {
    return `Trueup manages Linux machines only, and this one runs ${platform}. Use a Linux container or virtual machine.`;
  }
  return hasProc ? undefined : 'Trueup needs /proc, which is not mounted here. Run "mount -t proc proc /proc".';
}

export function requireLinux(): void {
  const fault = platformFault(process.platform, existsSync('/proc/self/fd'));
  if (fault) throw new TrueupError('unsupported-platform', fault);
}
