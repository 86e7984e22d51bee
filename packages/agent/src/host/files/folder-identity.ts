import { statSync } from 'node:fs';

/** Tells the folder that a path leads to from one that takes its place. Undefined while it leads to none. */
export function folderIdentity(path: string): string | undefined {
  try {
    const stats = statSync(path, { bigint: true });
    return stats.isDirectory() ? `${stats.dev} ${stats.ino}` : undefined;
  } catch {
    return undefined;
  }
}
