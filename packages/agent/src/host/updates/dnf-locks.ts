// dnf 4 keeps version locks in the list of a plugin, and dnf 5 in a file of its own. Each ignores the other's, which an
// upgrade of the system leaves behind.
import { readlinkSync } from 'node:fs';
import path from 'node:path';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { isJsonObject, type Json, type JsonObject } from '@trueup/shared/json';
import { parse } from 'smol-toml';
import type { Host } from '../files/managed-paths.ts';
import { readText } from '../files/whole-files.ts';

export const lockFiles = { dnf4: '/etc/dnf/plugins/versionlock.list', dnf5: '/etc/dnf/versionlock.toml' };

/** `dnf` is a link to `dnf-3` or to `dnf5`. Asking dnf 4 for its version would take half a second. */
export function isDnf5(root: string): boolean {
  try {
    return path.basename(readlinkSync(path.join(root, 'usr/bin/dnf'))) === 'dnf5';
  } catch {
    return false;
  }
}

/** dnf 5 has no switch for its locks alone, so the excludes of its settings are lifted too. */
export const ignoringLocks = { dnf4: '--disableplugin=versionlock', dnf5: '--setopt=disable_excludes=*' };

/** A lock is `NAME-EPOCH:VERSION-RELEASE.*`, or `EPOCH:NAME-VERSION-RELEASE.*` from older plugins. */
export function parseLockList(text: string): Set<string> {
  return new Set([...text.matchAll(/^(?:\d+:)?([^#!\s]\S*)-[^-\s]+-[^-\s]+$/gm)].map(([, name = '']) => name));
}

const tablesIn = (list: Json | undefined): JsonObject[] => (Array.isArray(list) ? list.filter(isJsonObject) : []);

/** An entry that only rules out a version, or allows a range of them, holds nothing. */
export function parseLockToml(text: string): Set<string> {
  const { version, packages } = parse(text) as JsonObject;
  const isLock = ({ key, comparator }: JsonObject): boolean =>
    key === 'evr' && (comparator === '=' || comparator === '==');
  // dnf 5 ignores a file of any other version.
  const entries = version === '1.0' ? tablesIn(packages) : [];
  return new Set(entries.filter(({ conditions }) => tablesIn(conditions).some(isLock)).map(({ name }) => String(name)));
}

/** The names of the packages that are locked to a version. */
export async function readLocks(host: Host): Promise<Set<string>> {
  if (!isDnf5(host.root)) return parseLockList((await readText(host, lockFiles.dnf4)) ?? '');
  const text = (await readText(host, lockFiles.dnf5)) ?? '';
  try {
    return parseLockToml(text);
  } catch (error) {
    throw new TrueupError('invalid-locks', `${lockFiles.dnf5} can't be read. ${messageOf(error)}`);
  }
}
