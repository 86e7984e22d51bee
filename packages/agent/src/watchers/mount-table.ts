/** The mount points that are in only one of two texts of /proc/self/mountinfo, or have another file system there. */
export function changedMountPoints(before: string, after: string): string[] {
  const [earlier, later] = [mountsIn(before), mountsIn(after)];
  const changed = [...earlier, ...later].filter(([mount]) => !earlier.has(mount) || !later.has(mount));
  return [...new Set(changed.map(([, point]) => point))];
}

/** By its id, device, root and mount point. A remount changes none of them, and hides nothing. */
function mountsIn(table: string): Map<string, string> {
  const unescaped = (text: string): string =>
    text.replace(/\\([0-7]{3})/g, (_escape, code: string) => String.fromCharCode(Number.parseInt(code, 8)));
  const mounts = [...table.matchAll(/^\d+ \d+ \S+ \S+ (\S+)/gm)];
  return new Map(mounts.map(([mount, point = '']) => [mount, unescaped(point)]));
}
