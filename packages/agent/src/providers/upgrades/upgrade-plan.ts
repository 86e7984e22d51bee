// Which packages an upgrade must leave alone, and how its changes are worded. Nothing here touches the machine.
import { matchesGlob } from '@trueup/shared/glob';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { PackageSpec } from '@trueup/shared/resources/package';
import type { InstalledVersions } from '../../host/updates/available-updates.ts';
import { fitsVersion } from '../packages/package-plan.ts';
import type { Upgrader, VersionChange } from './upgrader.ts';

/** Why a package must not get this version, if it must not. With no version: why it may have to stay as it is. */
export type Objection = (name: string, version: string | undefined) => string | undefined;

const bareName = (name: string): string => name.replace(/:.*/, '');

function policyObjection({ spec, pending }: Resource<PackageSpec>, forms: string[]): string | undefined {
  if (pending !== undefined) return 'a policy has it, and what that wants is not known yet';
  if (spec.state === 'absent') return 'a policy wants it absent';
  if (spec.hold) return 'a policy holds it';
  // With `only_upgrade`, the version is a minimum.
  if (spec.version === undefined || spec.only_upgrade || fitsVersion(forms, spec.version)) return undefined;
  return `a policy pins it to ${spec.version}`;
}

/** `declared` are the `package` resources of the host's policies. What one says holds for every architecture. */
export function objectionsOf(
  exclude: string[],
  declared: Resource<PackageSpec>[],
  formsOf: (version: string) => string[],
): Objection {
  const globs = exclude.map((glob) => glob.match(/\[.+?\]|./g) ?? []);
  const byName = groupBy(declared, ({ name }) => bareName(name));
  return (name, version) => {
    if (globs.some((glob) => matchesGlob(glob, name) || matchesGlob(glob, bareName(name)))) return 'excluded';
    const forms = version === undefined ? [] : formsOf(version);
    return byName
      .get(bareName(name))
      ?.map((each) => policyObjection(each, forms))
      .find(Boolean);
  };
}

/**
 * The packages to keep as they are, each with the reason, so that a simulation loses the changes that nobody asked for.
 * dnf keeps only a few kernels. That the oldest goes when a new one comes is part of upgrading it, and no removal.
 */
export function faultsIn(
  changes: VersionChange[],
  objection: Objection,
  compare: Upgrader['compare'],
): Map<string, string> {
  const coming = new Set(changes.filter(({ to }) => to !== undefined).map(({ name }) => name));
  const faults = new Map<string, string>();
  for (const { name, from, to, replacedBy } of changes) {
    if (to === undefined) {
      if (!coming.has(name)) faults.set(replacedBy ?? name, `it would remove ${name}`);
      continue;
    }
    const isDowngrade = from !== undefined && compare(to, from) < 0;
    const reason = objection(name, to) ?? (isDowngrade ? `it would go back to ${to}` : undefined);
    if (reason !== undefined) faults.set(name, reason);
  }
  return faults;
}

/** What a transaction really did, by the package database before and after it. */
export function changesBetween(before: InstalledVersions, after: InstalledVersions): VersionChange[] {
  return [...new Set([...before.keys(), ...after.keys()])].flatMap((name) => {
    const [old, now] = [before.get(name) ?? [], after.get(name) ?? []];
    const to = now.findLast((version) => !old.includes(version));
    const from = to === undefined ? undefined : old.at(-1);
    const gone = old.filter((version) => version !== from && !now.includes(version));
    return [...(to === undefined ? [] : [{ name, from, to }]), ...gone.map((version) => ({ name, from: version }))];
  });
}

/** Lines such as `openssl: 3.0.14-1 -> 3.0.15-1`, in the order of the names. */
export function changeLines(changes: VersionChange[]): string[] {
  return changes.map(({ name, from = 'absent', to = 'removed' }) => `${name}: ${from} -> ${to}`).sort();
}

/** A long list would be cut from a message. The diff has more room, so then only what it didn't foresee is repeated. */
export function madeLines(made: VersionChange[], planned: VersionChange[]): string[] {
  const lines = changeLines(made);
  if (lines.join('\n').length <= limits.messageChars / 2) return lines;
  const foreseen = new Set(changeLines(planned));
  const others = lines.filter((line) => !foreseen.has(line));
  return [`Made ${lines.length - others.length} of the ${foreseen.size} changes in the diff.`, ...others];
}

export interface KeptBack {
  name: string;
  installed: string;
  candidate: string;
  reason: string;
}

export function keptBackLines(kept: KeptBack[]): string[] {
  return kept
    .map(({ name, installed, candidate, reason }) => `kept back ${name} at ${installed}, not ${candidate}: ${reason}`)
    .sort();
}
