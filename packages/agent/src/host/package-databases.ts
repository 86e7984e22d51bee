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
const rpmDatabases = ['var/lib/rpm', 'usr/lib/sysimage/rpm'].flatMap((folder) =>
  ['rpmdb.sqlite', 'Packages', 'Packages.db'].map((file) => `${folder}/${file}`),
);

/** The system's own database under the root. Each family packages the other's tools, so an empty one doesn't count. */
export async function findPackageDatabase(root: string): Promise<PackageDatabase | undefined> {
  for (const name of [dpkgStatus, ...rpmDatabases]) {
    const file = path.join(root, name);
    const stats = await stat(file).catch(() => undefined);
    if (!stats?.size) continue;
    return { format: name === dpkgStatus ? 'dpkg' : 'rpm', file, stamp: `${stats.ino} ${stats.size} ${stats.mtimeMs}` };
  }
  return undefined;
}

export function packageFolders(root: string): string[] {
  return [...new Set([dpkgStatus, ...rpmDatabases].map((file) => path.join(root, path.dirname(file))))];
}
