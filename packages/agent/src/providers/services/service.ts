// Units are read and changed with `systemctl`, a batch at a time. `observe-services.ts` reads them, `service-plan.ts`
// decides what each one needs without touching the machine, and `apply-services.ts` does it. A start or a restart
// counts only if the unit then stays up (`unit-jobs.ts`). `related-units.ts` decides about the sockets, timers and path
// units that trigger a service.
import type { ServiceSpec } from '@trueup/shared/resources/service';
import { unitName, unitPath } from '@trueup/shared/resources/system-names';
import { followOutput } from '../../host/process/follow-output.ts';
import { systemd } from '../common/tools.ts';
import { defineProvider, type Watch } from '../provider.ts';
import { applyServices } from './apply-services.ts';
import { observeServices, type Service, unitFilePaths } from './observe-services.ts';
import { diffService, inverseOfService, type ObservedService } from './service-plan.ts';
import { stemOf } from './unit-status.ts';

const anyUnit = 'units';
const eventFor = (unit: string): string => `unit:${unit}`;

function needs(service: Service): string[] {
  const { name, spec } = service;
  // Not where it is only stopped or masked, which people do before its package can start it.
  if (spec.state !== 'running' && !spec.enabled) return [];
  const own = typeof spec.unit === 'string' ? unitPath(unitName(name)) : undefined;
  const files = unitFilePaths(service).filter((path) => path !== own);
  return [`package:${name.replace(/\.service$/, '')}`, ...files.map((path) => `path:${path}`)];
}

function watches({ name, spec }: Service): Watch[] {
  const unit = unitName(name);
  const file: Watch[] = spec.unit !== undefined || spec.state === 'absent' ? [{ path: unitPath(unit) }] : [];
  return [{ event: anyUnit }, { event: eventFor(unit) }, ...file];
}

/** The journal knows a unit by its own name, not by an alias. A trigger that is stopped and disabled is not even loaded. */
function watchesFound({ unit, related }: ObservedService): Watch[] {
  const likely = ['socket', 'timer', 'path'].map((type) => `${stemOf(unit.Id)}.${type}`);
  const triggers = related ? [...related.map((each) => each.unit.Id), ...likely] : [];
  return [...new Set([unit.Id, ...triggers])].map((name) => ({ event: eventFor(name) }));
}

export const serviceProvider = defineProvider<ServiceSpec, ObservedService>({
  kind: 'state',
  type: 'service',
  tools: [systemd],
  needsRealMachine: true,
  observe: observeServices,
  diff: ({ spec }, observed, notified) => diffService(spec, observed, notified),
  apply: applyServices,
  alias: ({ name }) => unitName(name),
  // A change of a service may reach the socket or the timer of its name.
  lock: ({ name }) => `unit:${stemOf(unitName(name))}`,
  needs,
  provides: ({ name, spec }) => [
    `unit:${unitName(name)}`,
    ...(typeof spec.unit === 'string' ? [`path:${unitPath(unitName(name))}`] : []),
  ],
  watches,
  watchesFound,
  events(report, { clock }) {
    // systemd logs each change of a unit's state, and each daemon-reload, which follows `disable` and `mask`.
    return followOutput(clock, {
      program: 'journalctl',
      args: ['--follow', '--lines=0', '--quiet', '--output=json', '--output-fields=UNIT,MESSAGE', '_PID=1'],
      onLine(line) {
        const unit = /"UNIT" ?: ?("(?:[^"\\]|\\.)*")/.exec(line)?.[1];
        if (unit !== undefined) report(eventFor(JSON.parse(unit)));
        else if (line.includes('"Reloading')) report(anyUnit);
      },
      onGap: () => report(anyUnit),
    });
  },
  inverse: async ({ spec }, observed) => inverseOfService(spec, observed),
});
