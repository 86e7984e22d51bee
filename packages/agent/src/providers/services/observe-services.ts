import { readlinkSync } from 'node:fs';
import { sleep } from '@trueup/shared/clock';
import { isAtLevel } from '@trueup/shared/level';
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
import {
  alsoUnitsIn,
  conflictingUnits,
  dependentsOf,
  fragmentOf,
  installSettings,
  linksTo,
  wholeTextOf,
} from './affected-units.ts';
import { isGeneratedSocket, observeRelated } from './observe-related.ts';
import type { RelatedChange } from './related-units.ts';
import {
  enablementVerb,
  jobVerb,
  keepsLink,
  needsFile,
  type ObservedService,
  relatedChanges,
  relinkVerb,
  restartsWithSocket,
} from './service-plan.ts';
import {
  isSocket,
  isStopped,
  missingUnit,
  namesIn,
  refreshEnablement,
  showUnits,
  type UnitStatus,
} from './unit-status.ts';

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
  const { unit } = found;
  const verb = enablementVerb(spec, found) ?? relinkVerb(spec, found);
  // A notification may yet turn out to come from a package, or from a file of one of its sockets.
  const job = jobVerb(spec, found, notified && 'restart');
  const paths = (found.related ?? []).map((each) => unitPath(each.unit.Id));
  const related = relatedChanges(spec, found, notified && { paths });
  if (!verb && !job && related.length === 0) return found;

  const ownAlso = verb ? alsoUnitsIn((verb !== 'disable' && spec.unit) || wholeTextOf(unit), unit.Id) : [];
  const alsoOf = (change: RelatedChange): string[] => alsoUnitsIn(wholeTextOf(change.unit), change.unit.Id);
  const named = [unit.Id, ...related.flatMap((change) => (change.enablement ? change.unit.Id : []))];
  const also = [...new Set([...ownAlso, ...related.filter(({ enablement }) => enablement).flatMap(alsoOf)])];
  const unlinked = [
    ...(verb === 'disable' || verb === 'reenable' ? [unit.Id, ...ownAlso] : []),
    ...related.flatMap((change) => (change.enablement === 'disable' ? [change.unit.Id, ...alsoOf(change)] : [])),
  ];
  const kept = keepsLink(spec, found) && unitPath(unit.Id);
  const links = unlinked.length > 0 ? linksTo(unlinked).filter((path) => path !== kept) : [];

  const served = job && isSocket(unit) ? await showUnits(context, namesIn(unit.Triggers)) : [];
  const serves = served.filter((each) => !isStopped(each));
  const stopping = [
    ...(job === 'stop' || job === 'restart' || restartsWithSocket(found, job, related) ? [unit] : []),
    ...related.flatMap((change) => (change.job === 'stop' || change.job === 'restart' ? change.unit : [])),
    ...(found.related && job !== 'stop' ? serves : []),
  ];
  const dependents = await dependentsOf(stopping, context);
  const conflicting = job === 'start' || job === 'restart' ? await conflictingUnits(unit, context) : [];
  const affected = { also: also.filter((name) => !named.includes(name)), links, dependents, conflicting };
  return { ...found, serves: serves.map(({ Id }) => Id), affected };
}

/** After an `enable` with no reload, a newer systemd says `NeedDaemonReload` of every unit, even of one with no file. */
async function isOutdated(unit: UnitStatus, context: ProviderContext): Promise<boolean> {
  return unit.NeedDaemonReload === 'yes' && (await showUnits(context, ['init.scope']))[0]?.NeedDaemonReload === 'no';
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
  const corrected = pairs.filter(({ service }) => isAtLevel(service, 2));
  const relatedUnits = await observeRelated(
    corrected.map(({ service, unit }) => ({ spec: service.spec, unit })),
    context,
  );
  const relatedOf = new Map(corrected.map(({ service }, index) => [service, relatedUnits[index]]));
  return withPaths(context, (paths) => {
    const observeOne = async ({
      service,
      shown,
      unit,
      isNotified,
    }: (typeof pairs)[number]): Promise<ObservedService> => {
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
        related: relatedOf.get(service),
        isRevert: service.isInverse,
      };
      if (found.related && isNotified) {
        found.isGenerated = isGeneratedSocket(unit);
        found.isOutdated = spec.reload && (await isOutdated(unit, context));
      }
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
