// The files that define a unit are read when it starts. A reload leaves it with its old limits and environment.
import { posix } from 'node:path';
import { matchesGlob } from '@trueup/shared/glob';
import type { Notified } from '../provider.ts';
import { namesIn, type UnitStatus } from './unit-status.ts';

const inUnitFolder = /^\/(?:etc|run|usr\/local\/lib|usr\/lib|lib)\/systemd\/system(?:\.control|\.attached)?\/(.+)$/;

const fileNamesOf = (name: string): string[] => [name, name.replace(/@.*\./, '@.')];

/** As systemd.unit(5) has it: `a-b@c.service` also takes the drop-ins of `a-b@.service`, `a-.service` and `service`. */
function dropInFoldersOf(name: string): string[] {
  const type = name.slice(name.lastIndexOf('.') + 1);
  const [prefix = '', instance] = name.slice(0, -type.length - 1).split('@');
  const shorter = [...prefix.matchAll(/(?<!^)-/g)].map(({ index }) => prefix.slice(0, index + 1));
  const endings = instance === undefined ? [''] : ['', '@', `@${instance}`];
  const families = shorter.flatMap((each) => endings.map((ending) => `${each}${ending}.${type}`));
  return [...fileNamesOf(name), ...families, type].map((each) => `${each}.d`);
}

/** /lib is a link to /usr/lib, and systemd may name either. */
const merged = (path: string): string => path.replace(/^\/lib\//, '/usr/lib/');

function isEnvironmentFile(path: string, { EnvironmentFiles }: UnitStatus): boolean {
  const patterns = EnvironmentFiles.match(/^.+(?= \(ignore_errors=\w+\)$)/gm) ?? [];
  return patterns.some((pattern) => matchesGlob(pattern.match(/\[[^\]]+\]|./g) ?? [], path));
}

/** Whether a file at this path, be it there or not, is a part of the unit's definition. */
export function definesUnit(path: string, unit: UnitStatus): boolean {
  if ([unit.FragmentPath, unit.SourcePath, ...namesIn(unit.DropInPaths)].map(merged).includes(merged(path)))
    return true;
  if (isEnvironmentFile(path, unit)) return true;
  const entry = inUnitFolder.exec(path)?.[1];
  if (entry === undefined) return false;
  const names = [unit.Id, ...namesIn(unit.Names)];
  const folder = entry.endsWith('.conf') ? posix.dirname(entry) : entry;
  return names.flatMap(fileNamesOf).includes(entry) || names.flatMap(dropInFoldersOf).includes(folder);
}

export const changesDefinition = (notified: Notified, unit: UnitStatus): boolean =>
  typeof notified === 'object' && notified.paths.some((path) => definesUnit(path, unit));
