import { sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { ServiceSpec } from '@trueup/shared/resources/service';
import { unitName, unitPath } from '@trueup/shared/resources/system-names';
import { withPaths } from '../../host/managed-paths.ts';
import { mapPaced } from '../../host/paced.ts';
import { readWhole } from '../../host/read-file.ts';
import { isExpected } from '../files/path-batch.ts';
import type { Failure, ProviderContext } from '../provider.ts';
import { asFailure } from '../system/failing-alone.ts';
import type { ObservedService } from './service-plan.ts';
import { refreshEnablement, showUnits, type UnitStatus } from './unit-status.ts';

export type Service = Resource<ServiceSpec>;

/** While this file exists, the unit is owed a restart. It outlives a crash between the write and the restart. */
export const owedRestartPath = (context: ProviderContext, { name }: Service): string =>
  `${context.stateDir}/services/${unitName(name)}.owed`;

/** Someone else's restart is not drift, so a job that is under way gets a moment to end. */
async function settledUnits(services: Service[], context: ProviderContext): Promise<UnitStatus[]> {
  const deadline = context.clock.elapsed() + limits.unitJobWaitMs;
  const names = services.map(({ name }) => unitName(name));
  for (;;) {
    const units = await showUnits(context, names);
    const isBusy = units.some(({ Job }, index) => Job !== '' && services[index]?.spec.state !== undefined);
    if (!isBusy || context.clock.elapsed() > deadline || context.signal.aborted) return units;
    await sleep(context.clock, 1000, context.signal);
  }
}

export async function observeServices(
  services: Service[],
  context: ProviderContext,
): Promise<(ObservedService | Failure)[]> {
  const units = await settledUnits(services, context);
  const pairs = services.map((service, index) => ({ service, unit: units[index] as UnitStatus }));
  const asked = pairs.filter(({ service: { spec } }) => spec.enabled !== undefined || spec.state === 'absent');
  await refreshEnablement(
    context,
    asked.map(({ unit }) => unit),
  );
  return withPaths(context, (paths) => {
    const observeOne = ({ service, unit }: (typeof pairs)[number]): ObservedService => {
      const file = paths.locate(unitPath(unitName(service.name)));
      const isManaged = service.spec.unit !== undefined || service.spec.state === 'absent';
      return {
        unit,
        text: isManaged && file.stat()?.isFile() ? readWhole(file)?.content.toString() : undefined,
        restartOwed: paths.locate(owedRestartPath(context, service)).stat() !== undefined,
        expected: unitFilePaths(service).some((path) => isExpected(context, `path:${path}`)),
      };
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
