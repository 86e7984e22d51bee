// What a change of one unit does to others, so that its diff can name them.
import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { posix } from 'node:path';
import { unitPath } from '@trueup/shared/resources/system-names';
import type { ToolContext } from '../common/run-tool.ts';
import { isStopped, showUnits, type UnitStatus } from './unit-status.ts';

/** The settings of the [Install] section, without its comments. */
export function installSettings(text: string): string[] {
  const sections = text.split(/^\s*(?=\[)/m).filter((section) => section.startsWith('[Install]'));
  return sections.flatMap((section) => section.match(/^[ \t]*\w.*/gm) ?? []).map((line) => line.trim());
}

export const fragmentOf = ({ FragmentPath }: UnitStatus): string =>
  existsSync(FragmentPath) ? readFileSync(FragmentPath, 'utf8') : '';

/** The units that are enabled and disabled along with it. */
export const alsoUnitsIn = (text: string): string[] =>
  installSettings(text).flatMap((line) => /^Also\s*=(.*)/.exec(line)?.[1]?.match(/\S+/g) ?? []);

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

/** `systemctl show` puts a name in quotes if it has a backslash, and doubles that. */
const namesIn = (...lists: string[]): string[] =>
  (lists.join(' ').match(/\S+/g) ?? []).map((name) =>
    name.startsWith('"') ? name.slice(1, -1).replace(/\\(.)/g, '$1') : name,
  );

const runningOf = (units: UnitStatus[]): string[] => units.flatMap((unit) => (isStopped(unit) ? [] : unit.Id));

/** The running units that systemd stops or restarts along with these. */
export async function dependentsOf(units: UnitStatus[], context: ToolContext): Promise<string[]> {
  const seen = new Set(units.map(({ Id }) => Id));
  const running: string[] = [];
  for (let last = units; last.length > 0; ) {
    const named = last.flatMap((each) =>
      namesIn(each.RequiredBy, each.BoundBy, each.ConsistsOf, each.PropagatesStopTo),
    );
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
