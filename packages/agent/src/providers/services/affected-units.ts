// What a change of one unit does to others, so that its diff can name them.
import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { posix } from 'node:path';
import { unitPath } from '@trueup/shared/resources/system-names';
import type { ToolContext } from '../common/run-tool.ts';
import { isStopped, namesIn, showUnits, stemOf, type UnitStatus } from './unit-status.ts';

/** The settings of the [Install] section, without its comments. */
export function installSettings(text: string): string[] {
  const sections = text.split(/^\s*(?=\[)/m).filter((section) => section.startsWith('[Install]'));
  return sections.flatMap((section) => section.match(/^[ \t]*\w.*/gm) ?? []).map((line) => line.trim());
}

const textAt = (path: string): string => (existsSync(path) ? readFileSync(path, 'utf8') : '');

export const fragmentOf = ({ FragmentPath }: UnitStatus): string => textAt(FragmentPath);

/** Its file and its drop-ins, which may add to [Install] too. */
export const wholeTextOf = (unit: UnitStatus): string =>
  [fragmentOf(unit), ...namesIn(unit.DropInPaths).map(textAt)].join('\n');

/** Whether enabling it makes links to the unit itself. */
export const hasInstallRules = (text: string): boolean =>
  installSettings(text).some((line) => /^(WantedBy|RequiredBy|UpheldBy|Alias)\s*=\s*\S/.test(line));

/** The units that are enabled and disabled along with the unit `id`. */
export function alsoUnitsIn(text: string, id: string): string[] {
  const [prefix = '', instance = ''] = stemOf(id).split('@');
  const specifiers: Record<string, string> = { '%n': id, '%N': stemOf(id), '%p': prefix, '%i': instance };
  return installSettings(text)
    .flatMap((line) => /^Also\s*=(.*)/.exec(line)?.[1]?.match(/\S+/g) ?? [])
    .map((name) => name.replace(/%./g, (specifier) => specifiers[specifier] ?? specifier));
}

function linksIn(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = posix.join(folder, entry.name);
    return entry.isDirectory() ? linksIn(path) : entry.isSymbolicLink() ? [path] : [];
  });
}

/** `systemctl disable` removes every link to a unit: its aliases, those made by hand, and a template's instances. */
export function linksTo(units: string[]): string[] {
  return linksIn(unitPath('')).filter((path) => {
    const target = readlinkSync(path);
    return target !== '/dev/null' && [path, target].some((each) => units.includes(posix.basename(each)));
  });
}

const runningOf = (units: UnitStatus[]): string[] => units.flatMap((unit) => (isStopped(unit) ? [] : unit.Id));

export const directDependentsOf = (unit: UnitStatus): string[] =>
  namesIn(unit.RequiredBy, unit.BoundBy, unit.ConsistsOf, unit.PropagatesStopTo);

/** The running units that systemd stops or restarts along with these. */
export async function dependentsOf(units: UnitStatus[], context: ToolContext): Promise<string[]> {
  const seen = new Set(units.map(({ Id }) => Id));
  const running: string[] = [];
  for (let last = units; last.length > 0; ) {
    const named = last.flatMap(directDependentsOf);
    const fresh = [...new Set(named)].filter((name) => !seen.has(name));
    for (const name of fresh) seen.add(name);
    last = await showUnits(context, fresh);
    running.push(...runningOf(last));
  }
  return running.sort();
}

/** The running units that systemd stops in order to start this one. */
export async function conflictingUnits(
  { Conflicts, ConflictedBy }: UnitStatus,
  context: ToolContext,
): Promise<string[]> {
  // Nearly every unit conflicts with these, which is not worth a process.
  const names = namesIn(Conflicts, ConflictedBy).filter((name) => !/^(shutdown|umount)\.target$/.test(name));
  const conflicting = (await showUnits(context, [...new Set(names)])).filter((unit) => !isStopped(unit));
  return [...runningOf(conflicting), ...(await dependentsOf(conflicting, context))];
}
