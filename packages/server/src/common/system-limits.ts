import { readFileSync, statfsSync } from 'node:fs';

/** What this process may still write on the disk of `path`. Root may use the blocks that are kept from others. */
export function freeBytesAt(path: string): number | undefined {
  try {
    const { blocks, bfree, bavail, bsize } = statfsSync(path);
    // Some file systems have no size, and report zeros.
    return blocks === 0 ? undefined : (process.getuid?.() === 0 ? bfree : bavail) * bsize;
  } catch {
    return undefined;
  }
}

/** The limit that is in force now. Only Linux tells it. */
export function processLimit(name: 'open files' | 'file size'): number | undefined {
  try {
    const [, limit] = new RegExp(`^Max ${name} +(\\d+)`, 'm').exec(readFileSync('/proc/self/limits', 'utf8')) ?? [];
    return limit === undefined ? undefined : Number(limit);
  } catch {
    return undefined;
  }
}
