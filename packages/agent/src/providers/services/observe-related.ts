// Finds the related units of a batch (`related-units.ts`), with no process where there is none.
import { existsSync } from 'node:fs';
import { groupBy } from '@trueup/shared/group-by';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { ServiceSpec } from '@trueup/shared/resources/service';
import { unitName } from '@trueup/shared/resources/system-names';
import type { ProviderContext } from '../provider.ts';
import { alsoUnitsIn, directDependentsOf, hasInstallRules, wholeTextOf } from './affected-units.ts';
import type { RelatedUnit } from './related-units.ts';
import {
  isSocket,
  missingUnit,
  namesIn,
  refreshEnablement,
  showUnits,
  stemOf,
  type UnitStatus,
} from './unit-status.ts';

/** Ubuntu's turns `Port` and `ListenAddress` into the socket's settings. While they are the default, it leaves no trace. */
const socketGenerators = new Map([['ssh.socket', '/usr/lib/systemd/system-generators/sshd-socket-generator']]);

export function isGeneratedSocket(unit: UnitStatus): boolean {
  if (!isSocket(unit)) return false;
  const generator = socketGenerators.get(unit.Id);
  const files = [unit.FragmentPath, ...namesIn(unit.DropInPaths)];
  return (
    (generator !== undefined && existsSync(generator)) ||
    files.some((path) => path.startsWith('/run/systemd/generator'))
  );
}

/**
 * systemd calls two things `indirect`. A unit that could be enabled, and only has a link of some other kind, is simply
 * disabled. For one that has nothing but `Also=`, this gives the units that stand for it.
 */
function resolveIndirect(unit: UnitStatus): string[] {
  if (unit.UnitFileState !== 'indirect') return [];
  const text = wholeTextOf(unit);
  if (!hasInstallRules(text)) return alsoUnitsIn(text, unit.Id);
  unit.UnitFileState = 'disabled';
  return [];
}

type Relation = Pick<RelatedUnit, 'role' | 'enablesIt'> & { name: string };

function relationsOf(spec: ServiceSpec, unit: UnitStatus): Relation[] {
  const enabling = spec.enabled === undefined && spec.state !== 'absent' ? [] : resolveIndirect(unit);
  const triggers = namesIn(unit.TriggeredBy).filter((name) => /\.(socket|timer|path)$/.test(name));
  const rivals = namesIn(unit.Conflicts, unit.ConflictedBy).filter((name) => name === `${stemOf(unit.Id)}.socket`);
  return [...new Set([...triggers, ...rivals, ...enabling, ...Object.keys(spec.related ?? {})])].map((name) => ({
    name,
    role: triggers.includes(name) ? 'trigger' : rivals.includes(name) ? 'rival' : 'also',
    enablesIt: enabling.includes(name),
  }));
}

/** What the site says of each unit. Several policies may each set some of its fields, and blocked ones count. */
export function declaredUnits(context: ProviderContext): (unit: UnitStatus) => RelatedUnit['declared'] {
  let byName: Map<string, Resource[]> | undefined;
  return (unit) => {
    byName ??= groupBy([...context.declared('service'), ...context.blocked('service')], ({ name }) => unitName(name));
    const resources = [...new Set([unit.Id, ...namesIn(unit.Names)])].flatMap((name) => byName?.get(name) ?? []);
    if (resources.some(({ pending, withheld }) => pending !== undefined || withheld)) return 'pending';
    return resources.length === 0 ? undefined : Object.assign({}, ...resources.map(({ spec }) => spec));
  };
}

/** For each service, its related units. It also sets the `UnitFileState` of an indirect unit that is really disabled. */
export async function observeRelated(
  services: { spec: ServiceSpec; unit: UnitStatus }[],
  context: ProviderContext,
): Promise<RelatedUnit[][]> {
  const relations = services.map(({ spec, unit }) => relationsOf(spec, unit));
  const names = [...new Set(relations.flat().map(({ name }) => name))];
  const units = await showUnits(context, names);
  await refreshEnablement(context, units);
  const byName = new Map(names.map((name, index) => [name, units[index] as UnitStatus]));
  const declared = declaredUnits(context);
  const mayRun = (name: string): boolean => {
    const spec = declared(missingUnit(name));
    return spec === 'pending' || spec?.state === 'running';
  };
  return relations.map((some, index) =>
    some.map(({ name, ...relation }) => {
      const unit = byName.get(name) as UnitStatus;
      const isNeeded = directDependentsOf(unit).some((other) => other !== services[index]?.unit.Id && mayRun(other));
      return { ...relation, unit, isGenerated: isGeneratedSocket(unit), declared: declared(unit), isNeeded };
    }),
  );
}
