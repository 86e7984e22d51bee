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
export type Objection = (name: string, version: string | undefined, architecture?: string) => string | undefined;

const bareName = (name: string): string => name.replace(/:.*/, '');

function policyObjection({ spec, pending }: Resource<PackageSpec>, forms: string[]): string | undefined {
  if (pending !== undefined) return 'a policy has it, and what that wants is not known yet';
  if (spec.state === 'absent') return 'a policy wants it absent';
  if (spec.hold) return 'a policy holds it';
  // With `only_upgrade`, the version is a minimum.
  if (spec.version === undefined || spec.only_upgrade || fitsVersion(forms, spec.version)) return undefined;
  return `a policy pins it to ${spec.version}`;
}

const fitsGlob = (glob: string, text: string): boolean => matchesGlob(glob.match(/\[.+?\]|./g) ?? [], text);

/** An exclusion is `NAME`, `NAME:ARCHITECTURE` or, as dnf writes it, `NAME.ARCHITECTURE`. */
function excludes(exclusion: string, name: string, architecture: string | undefined): boolean {
  const [glob = '', wanted] = exclusion.split(':');
  if (wanted === undefined && fitsGlob(glob, name)) return true;
  if (architecture === undefined) return false;
  if (wanted !== undefined) return fitsGlob(glob, name) && fitsGlob(wanted, architecture);
  // A name may have dots too, so this form takes no glob for the architecture: `python3.*` must not match python3.
  return glob.endsWith(`.${architecture}`) && fitsGlob(glob.slice(0, -architecture.length - 1), name);
}

export interface Restrictions {
  exclude: string[];
  /** The `package` resources of the host's policies. */
  declared: Resource<PackageSpec>[];
  /** The names of the `package` resources that an operator has put on hold. */
  onHold: string[];
}

/** What a policy or a hold says of a package goes for every architecture of it. */
export function objectionsOf({ exclude, declared, onHold }: Restrictions, formsOf: Upgrader['formsOf']): Objection {
  const held = new Set(onHold.map(bareName));
  const byName = groupBy(declared, ({ name }) => bareName(name));
  return (name, version, architecture) => {
    if (exclude.some((exclusion) => excludes(exclusion, bareName(name), architecture))) return 'excluded';
    if (held.has(bareName(name))) return 'its resource is on hold';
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
  for (const { name, from, to, architecture, replacedBy } of changes) {
    if (to === undefined) {
      const cause = replacedBy ?? name;
      if (!coming.has(name) && !faults.has(cause)) faults.set(cause, `it would remove ${name}`);
      continue;
    }
    const isDowngrade = from !== undefined && compare(to, from) < 0;
    const reason = objection(name, to, architecture) ?? (isDowngrade ? `it would go back to ${to}` : undefined);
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

/** Lines such as `openssl: 3.0.14-1 -> 3.0.15-1`, in the order of the names. Architectures share a line. */
export function changeLines(changes: VersionChange[]): string[] {
  const lines = changes.map(({ name, from = 'absent', to = 'removed' }) => `${name}: ${from} -> ${to}`);
  return [...new Set(lines)].sort();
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
