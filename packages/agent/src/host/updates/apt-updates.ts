import path from 'node:path';
import { TrueupError } from '@trueup/shared/errors';
import type { Host } from '../files/managed-paths.ts';
import { type AvailableUpdates, type InstalledVersions, query, type Update } from './available-updates.ts';

const dpkgFormat = ['Package', 'Architecture', 'Status', 'Version'].map((column) => `\${${column}}`).join('\\t');

/** Named as apt names them: only a package of a foreign architecture is `NAME:ARCHITECTURE`. */
export async function installedDebs({ root, run }: Host): Promise<InstalledVersions> {
  const argv = [
    'dpkg-query',
    `--admindir=${path.join(root, 'var/lib/dpkg')}`,
    '--show',
    `--showformat=${dpkgFormat}\\n`,
  ];
  const rows = (await query(run, argv)).split('\n').map((line) => line.split('\t'));
  const native = rows.find(([name]) => name === 'dpkg')?.[1];
  const installed: InstalledVersions = new Map();
  for (const [name = '', architecture, status = '', version] of rows) {
    if (!version || / (not-installed|config-files)$/.test(status)) continue;
    const isNative = native === undefined || architecture === native || architecture === 'all';
    installed.set(isNative ? name : `${name}:${architecture}`, [version]);
  }
  return installed;
}

/** Debian's and Ubuntu's security archives, Ubuntu Pro's among them, and mirrors that keep the suite or the label. */
const securityRelease = /(^|,)([an]=[^,]*-security|l=Debian-Security)(,|$)/;

/** From a bare `apt-cache policy`: each list that was fetched, and whether it belongs to a security archive. */
export function parseAptLists(text: string): Map<string, boolean> {
  const lists = [...text.matchAll(/^ *-?\d+ (\S+:.* Packages)\n(?: +release (.*))?/gm)];
  return new Map(lists.map(([, list = '', release = '']) => [list, securityRelease.test(release)]));
}

/**
 * From `apt-cache policy NAME…`, whose tables have the newest version first. An update is one of security if any version
 * that it brings or passes over is in a security archive, since a later update from elsewhere contains that fix.
 */
export function parseAptPolicy(text: string, lists: Map<string, boolean>): Update[] {
  return text.split(/^(?=\S)/m).flatMap((entry) => {
    const head = /^(\S+):\n {2}Installed: (\S+)\n {2}Candidate: (\S+)/.exec(entry);
    const [, name = '', installed = '', candidate = ''] = head ?? [];
    if (installed === candidate) return [];
    const rows = entry.split(/^ (?:\*{3}| {3}) (?=\S)/m).slice(1);
    const rowOf = (version: string): number => rows.findIndex((row) => row.startsWith(`${version} `));
    const [newer, older] = [rowOf(candidate), rowOf(installed)];
    if (newer < 0 || older <= newer) return [];
    const sources = rows.slice(newer, older).flatMap((row) => row.match(/(?<=^ +-?\d+ ).*/gm) ?? []);
    return [{ name, installed, candidate, security: sources.some((list) => lists.get(list)) }];
  });
}

/** apt-cache takes no lock and uses no network. */
export async function readAptUpdates({ root, run }: Host, installed: InstalledVersions): Promise<AvailableUpdates> {
  const underRoot = [
    ...[`Dir=${root}`, `Dir::State::status=${root}/var/lib/dpkg/status`],
    ...['Dir::Cache::pkgcache=', 'Dir::Cache::srcpkgcache='],
  ];
  const policy = ['apt-cache', ...(root === '/' ? [] : underRoot.flatMap((each) => ['-o', each])), 'policy'];
  const lists = parseAptLists(await query(run, policy));
  if (lists.size === 0) throw new TrueupError('no-package-lists', 'apt has no package lists.');
  const updates = parseAptPolicy(await query(run, [...policy, '--', ...installed.keys()]), lists);
  return { updates, knowsSecurity: [...lists.values()].includes(true) };
}
