import { readdir, stat } from 'node:fs/promises';
import path from 'node:path';
import type { PackageDatabase } from '../package-databases.ts';

/** Where apt keeps its lists, and where dnf 4 and 5 keep a folder for each repository. */
export const listFolders = { dpkg: ['var/lib/apt/lists'], rpm: ['var/cache/dnf', 'var/cache/libdnf5'] };

/** The settings that say which sources count, and which of their versions. */
const settings = {
  dpkg: ['sources.list', 'sources.list.d', 'preferences', 'preferences.d'].map((name) => `etc/apt/${name}`),
  rpm: [
    'etc/yum.repos.d',
    ...['dnf.conf', 'vars', 'repos.override.d', 'libdnf5.conf.d'].map((name) => `etc/dnf/${name}`),
  ],
};

async function entriesOf(folder: string): Promise<string[]> {
  return (await readdir(folder).catch(() => [])).map((name) => path.join(folder, name));
}

const modifiedAt = (file: string): Promise<number> =>
  stat(file).then(
    ({ mtimeMs }) => Math.floor(mtimeMs),
    () => 0,
  );

/** Changes when one of these real paths does, comes or goes. */
export async function stampOf(files: string[]): Promise<string> {
  return (await Promise.all(files.map(async (file) => `${file} ${await modifiedAt(file)}`))).join('\n');
}

async function listFiles(root: string, format: PackageDatabase['format']): Promise<string[]> {
  const entries = (await Promise.all(listFolders[format].map((each) => entriesOf(path.join(root, each))))).flat();
  if (format === 'dpkg') return entries.filter((file) => /(Release|_Packages(\.\w+)?)$/.test(file));
  return entries.filter((folder) => /-[0-9a-f]{16}$/.test(folder)).map((folder) => `${folder}/repodata/repomd.xml`);
}

/** Changes when the pending updates may have. */
export async function listsStamp(root: string, { format, stamp }: PackageDatabase): Promise<string> {
  const places = settings[format].map((each) => path.join(root, each));
  const inFolders = (await Promise.all(places.map(entriesOf))).flat();
  return `${stamp}\n${await stampOf([...(await listFiles(root, format)), ...places, ...inFolders])}`;
}

/**
 * The date of the newest list. apt's security lists go first, so that a vendor's fresh list can't hide that they are
 * stale. apt gives a list the date that it has on the server, so this can be earlier than the last refresh.
 */
export async function listsDate(root: string, { format }: PackageDatabase): Promise<number | undefined> {
  const all = await listFiles(root, format);
  const security = all.filter((file) => path.basename(file).includes('-security_'));
  return Math.max(0, ...(await Promise.all((security.length > 0 ? security : all).map(modifiedAt)))) || undefined;
}
