import { readlinkSync } from 'node:fs';
import { sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { ServiceSpec } from '@trueup/shared/resources/service';
import { unitName, unitPath } from '@trueup/shared/resources/system-names';
import { withPaths } from '../../host/files/managed-paths.ts';
import { readWhole } from '../../host/files/read-file.ts';
import { mapPaced } from '../../host/paced.ts';
import { asFailure } from '../common/batch.ts';
import { isExpected } from '../common/edges.ts';
import type { Failure, ProviderContext } from '../provider.ts';
import { alsoUnitsIn, conflictingUnits, dependentsOf, fragmentOf, installSettings, linksTo } from './affected-units.ts';
import { enablementVerb, jobVerb, needsFile, type ObservedService, relinkVerb } from './service-plan.ts';
import { missingUnit, refreshEnablement, showUnits, type UnitStatus } from './unit-status.ts';

export type Service = Resource<ServiceSpec>;

/**
 * While this file exists, the unit is owed a restart. It outlives a crash between the write and the restart. If it is
 * not empty, the unit's [Install] section has changed too.
 */
export const owedRestartPath = (context: ProviderContext, { name }: Service): string =>
  `${context.stateDir}/services/${unitName(name)}.owed`;

/** Someone else's restart is not drift, so a job that is under way gets a moment to end. */
async function settledUnits(services: Service[], context: ProviderContext): Promise<UnitStatus[]> {
  const deadline = context.clock.elapsed() + limits.unitJobWaitMs;
  const names = services.map(({ name, spec }) => spec.id ?? unitName(name));
  for (;;) {
    const units = await showUnits(context, names);
    const isBusy = units.some(({ Job }, index) => Job !== '' && services[index]?.spec.state !== undefined);
    if (!isBusy || context.clock.elapsed() > deadline || context.signal.aborted) return units;
    await sleep(context.clock, 1000, context.signal);
  }
}

/** A name that gets a file of its own is a new unit, and so is one whose file a revert takes away again. */
function isBesideAlias({ name, spec }: Service, shown: UnitStatus): boolean {
  const own = unitName(name);
  return shown.Id !== own && (spec.id === undefined ? typeof spec.unit === 'string' : spec.id === own);
}

async function withAffectedUnits(
  spec: ServiceSpec,
  found: ObservedService,
  notified: boolean,
  context: ProviderContext,
): Promise<ObservedService> {
  const verb = enablementVerb(spec, found) ?? relinkVerb(spec, found);
  // A notification may yet turn out to come from a package.
  const job = jobVerb(spec, found, notified && 'restart');
  if (!verb && job !== 'stop' && job !== 'restart' && job !== 'start') return found;
  const { unit } = found;
  const also = verb ? alsoUnitsIn((verb !== 'disable' && spec.unit) || fragmentOf(unit)) : [];
  const links = verb === 'disable' || verb === 'reenable' ? linksTo([unit.Id, ...also]) : [];
  const dependents = job === 'stop' || job === 'restart' ? await dependentsOf([unit], context) : [];
  const conflicting = job === 'start' || job === 'restart' ? await conflictingUnits(unit, context) : [];
  return { ...found, affected: { also, links, dependents, conflicting } };
}

export async function observeServices(
  services: Service[],
  context: ProviderContext,
  notified: boolean[] = [],
): Promise<(ObservedService | Failure)[]> {
  const units = await settledUnits(services, context);
  const pairs = services.map((service, index) => {
    const shown = units[index] as UnitStatus;
    const unit = isBesideAlias(service, shown) ? missingUnit(unitName(service.name)) : shown;
    return { service, shown, unit, isNotified: notified[index] ?? false };
  });
  const asked = pairs.filter(({ service: { spec } }) => spec.enabled !== undefined || spec.state === 'absent');
  await refreshEnablement(
    context,
    asked.map(({ unit }) => unit),
  );
  return withPaths(context, (paths) => {
    const observeOne = ({ service, shown, unit, isNotified }: (typeof pairs)[number]): Promise<ObservedService> => {
      const { spec } = service;
      const name = unitName(service.name);
      const file = paths.locate(unitPath(name));
      const stats = file.stat();
      const note = paths.locate(owedRestartPath(context, service)).stat();
      const isManaged = spec.unit !== undefined || spec.state === 'absent';
      const found: ObservedService = {
        name,
        unit,
        text: isManaged && stats?.isFile() ? readWhole(file)?.content.toString() : undefined,
        link: stats?.isSymbolicLink() ? readlinkSync(file.at) : undefined,
        isVacant: !stats,
        replacedAlias: unit !== shown && spec.id === undefined ? shown.Id : undefined,
        restartOwed: note !== undefined,
        expected: unitFilePaths(service).some((path) => isExpected(context, `path:${path}`)),
      };
      const differs = (): boolean =>
        installSettings(spec.unit ?? '').join() !== installSettings(found.text ?? fragmentOf(unit)).join();
      found.hasNewInstall = Boolean(note?.size) || (needsFile(spec, found) && differs());
      return withAffectedUnits(spec, found, isNotified, context);
    };
    return mapPaced(pairs, observeOne, asFailure);
  });
}

const templateOf = ({ name }: Service): string => unitName(name).replace(/@.*\./, '@.');

/** Where a `file` resource may put the unit or its template. */
export function unitFilePaths(service: Service): string[] {
  const folders = ['/etc', '/usr/local/lib', '/usr/lib', '/lib'];
  const names = new Set([unitName(service.name), templateOf(service)]);
  return [...names].flatMap((name) => folders.map((folder) => `${folder}/systemd/system/${name}`));
}
