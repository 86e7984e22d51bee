import type { Stats } from 'node:fs';

/** Whether someone but root and the agent's own user can change it. What the agent runs must not be so. */
export function othersCanChange({ uid, gid, mode }: Stats): boolean {
  const foreignOwner = uid !== 0 && uid !== process.geteuid?.();
  const foreignGroup = gid !== 0 && gid !== process.getegid?.();
  return foreignOwner || (mode & 0o002) !== 0 || (foreignGroup && (mode & 0o020) !== 0);
}
