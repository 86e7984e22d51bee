import { stat } from 'node:fs/promises';
import path from 'node:path';

export interface PackageDatabase {
  format: 'dpkg' | 'rpm';
  /** A real path. */
  file: string;
  /** Changes when the database does. */
  stamp: string;
}

const dpkgStatus = 'var/lib/dpkg/status';
/** SQLite since RHEL 9, Berkeley DB before, and SUSE's own format. Reading one touches only the files beside it. */
export const rpmDatabases = ['var/lib/rpm', 'usr/lib/sysimage/rpm'].flatMap((folder) =>
  ['rpmdb.sqlite', 'Packages', 'Packages.db'].map((file) => `${folder}/${file}`),
);

/** The system's own database under the root. Each family packages the other's tools, so an empty one doesn't count. */
export async function findPackageDatabase(root: string): Promise<PackageDatabase | undefined> {
  for (const name of [dpkgStatus, ...rpmDatabases]) {
    const file = path.join(root, name);
    const stats = await stat(file).catch(() => undefined);
    if (!stats?.size) continue;
    // While another program reads an SQLite database, changes stay in its write-ahead log.
    const log = await stat(`${file}-wal`).catch(() => undefined);
    const stamp = [stats.ino, stats.size, stats.mtimeMs, ...(log?.size ? [log.size, log.mtimeMs] : [])].join(' ');
    return { format: name === dpkgStatus ? 'dpkg' : 'rpm', file, stamp };
  }
  return undefined;
}

export function packageFolders(root: string): string[] {
  return [...new Set([dpkgStatus, ...rpmDatabases].map((file) => path.join(root, path.dirname(file))))];
}
