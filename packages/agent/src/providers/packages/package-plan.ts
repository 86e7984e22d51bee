import { isVersionBelow } from '@trueup/shared/package-versions';
import type { PackageSpec } from '@trueup/shared/resources/package';
import { differenceOf, fieldChange, listLine } from '../common/diff-lines.ts';
import { type Difference, Failure } from '../provider.ts';
import type { PackageState, Verb } from './package-manager.ts';
import type { SideEffects } from './side-effects.ts';

export function fitsVersion(forms: string[], wanted: string): boolean {
  return forms.some((form) => (wanted.endsWith('*') ? form.startsWith(wanted.slice(0, -1)) : form === wanted));
}

const hasVersion = ({ versions }: PackageState, wanted: string): boolean => fitsVersion(versions.flat(), wanted);

/** `only_upgrade` neither brings a package nor takes it back to an earlier version. */
function isLeftAlone({ only_upgrade, version = '' }: PackageSpec, found: PackageState): boolean {
  if (!only_upgrade || hasVersion(found, version)) return false;
  if (found.status !== 'installed' && found.status !== 'broken') return true;
  const { versions, orders = ['dpkg'] } = found;
  const least = version.replace(/\*$/, '');
  return versions.some(([fullest = '']) => orders.some((order) => !isVersionBelow(fullest, least, order)));
}

/** The transaction that the package needs, if any. */
export function verbFor(spec: PackageSpec, found: PackageState): Verb | undefined {
  if (found.status === 'virtual' || isLeftAlone(spec, found)) return undefined;
  if (found.status === 'provided') return spec.version === undefined && !spec.hold ? undefined : 'install';
  if (spec.state === 'absent') {
    if (found.status === 'missing') return undefined;
    if (spec.purge) return 'purge';
    return found.status === 'config-files' ? undefined : 'remove';
  }
  const fits = found.status === 'installed' && (spec.version === undefined || hasVersion(found, spec.version));
  return fits ? undefined : 'install';
}

function describe({ status, detail, versions }: PackageState): string {
  const version = versions.map(([fullest]) => fullest).join(', ');
  if (status === 'installed') return version;
  if (status === 'broken') return `${version}, ${detail}`;
  return status === 'config-files' ? 'removed, with its configuration left' : 'absent';
}

function describeSideEffects(effects: SideEffects | undefined): string[] {
  if (!effects) return [];
  if ('unknown' in effects) return [`which other packages it would remove or install is unknown: ${effects.unknown}`];
  const also = effects.ofBatch ? 'with its neighbours, also' : 'also';
  return [
    ...listLine(`${also} removes`, effects.removes),
    ...listLine(`${also} installs or upgrades`, effects.installs),
  ];
}

export function diffPackage(
  spec: PackageSpec,
  found: PackageState,
  effects?: SideEffects,
): Difference | Failure | undefined {
  if (isLeftAlone(spec, found)) return undefined;
  if (found.status === 'virtual') {
    if (spec.state !== 'absent' && spec.version === undefined && !spec.hold) return undefined;
    return new Failure(`It is a virtual package, which ${found.detail} provides. Name that package instead.`);
  }
  const verb = verbFor(spec, found);
  const hold = fieldChange('hold', found.held, spec.hold);
  if (!verb) return differenceOf('update', hold);
  const change = `${describe(found)} -> ${verb === 'install' ? (spec.version ?? 'installed') : `${verb}d`}`;
  if (found.held && spec.hold === undefined) {
    return new Failure(`The package is held, so it can't change (${change}). Set "hold" to let Trueup change it.`);
  }
  const isThere = found.status === 'installed' || found.status === 'broken';
  const action = verb !== 'install' ? 'delete' : isThere ? 'update' : 'create';
  const removes = effects && 'removes' in effects ? effects.removes.map((name) => `package:${name}`) : [];
  return differenceOf(action, [change, ...hold, ...describeSideEffects(effects)], removes);
}
