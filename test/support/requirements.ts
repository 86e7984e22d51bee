import { execFileSync } from 'node:child_process';
import { describe, test } from 'vitest';

function isMissing(need: string): boolean {
  if (need === 'root') return process.getuid?.() !== 0;
  try {
    execFileSync('sh', ['-c', 'PATH=$PATH:/usr/sbin:/sbin; command -v "$1"', 'sh', need], { stdio: 'ignore' });
    return false;
  } catch {
    return true;
  }
}

/** A suite that needs `root` or other programs. Without them it is skipped and says why; with CI=true it fails. */
export function describeWith(needs: string[], name: string, suite: () => void): void {
  describeUnlessMissing(needs.filter(isMissing), name, suite);
}

/** The same for needs of any kind. `missing` names those that the caller found lacking. */
export function describeUnlessMissing(missing: string[], name: string, suite: () => void): void {
  if (missing.length === 0) {
    describe(name, suite);
    return;
  }
  const reason = `"${name}" needs ${missing.join(', ')}`;
  if (process.env.CI === 'true') {
    test(name, () => {
      throw new Error(`${reason}, and nothing may be skipped in CI.`);
    });
    return;
  }
  process.stderr.write(`Skipped: ${reason}.\n`);
  test.skip(reason, () => {});
}
