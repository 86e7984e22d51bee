import type { ServiceSpec } from '@trueup/shared/resources/service';
import { unitPath } from '@trueup/shared/resources/system-names';
import { textDiff } from '../files/text-diff.ts';
import { type Difference, Failure, type Notified } from '../provider.ts';
import { differenceOf, fieldChange } from '../system/field-changes.ts';
import { endsByItself, isRunning, isStopped, type UnitStatus } from './unit-status.ts';

export interface ObservedService {
  unit: UnitStatus;
  /** Its file in /etc/systemd/system, if that is a regular file and the spec says something about it. */
  text?: string;
  /** Its file was written, and the restart that this calls for has not succeeded yet. */
  restartOwed: boolean;
  /** An earlier step of a preview may bring the unit. */
  expected: boolean;
}

export type JobVerb = 'start' | 'stop' | 'restart' | 'reload-or-restart';

const isMasked = ({ unit }: ObservedService): boolean => unit.LoadState === 'masked';
const isMissing = ({ unit }: ObservedService): boolean => unit.LoadState === 'not-found';

/** Undefined where there is nothing to enable: a static, indirect or generated unit. */
function isEnabled(found: ObservedService): boolean | undefined {
  const state = found.unit.UnitFileState;
  if (state === 'enabled') return true;
  return isMissing(found) || /^(disabled|enabled-runtime|linked|masked)/.test(state) ? false : undefined;
}

export function needsFile(spec: ServiceSpec, found: ObservedService): boolean {
  return (spec.unit !== undefined || spec.state === 'absent') && (spec.unit ?? undefined) !== found.text;
}

export const needsMask = (spec: ServiceSpec, found: ObservedService): boolean =>
  spec.masked === true && found.unit.UnitFileState !== 'masked' && !(isMasked(found) && !found.unit.UnitFileState);

export const needsUnmask = (spec: ServiceSpec, found: ObservedService): boolean =>
  spec.masked === false && isMasked(found);

export function enablementVerb(spec: ServiceSpec, found: ObservedService): 'enable' | 'disable' | undefined {
  const wanted = spec.state === 'absent' ? false : spec.enabled;
  if (wanted === undefined || wanted === (isEnabled(found) ?? wanted)) return undefined;
  return wanted ? 'enable' : 'disable';
}

export function jobVerb(spec: ServiceSpec, found: ObservedService, notified: Notified): JobVerb | undefined {
  const { unit } = found;
  if (spec.state === 'stopped' || spec.state === 'absent') return isStopped(unit) ? undefined : 'stop';
  const hasNewFile = found.restartOwed || needsFile(spec, found);
  if (!hasNewFile && !notified) return spec.state === 'running' && !isRunning(unit) ? 'start' : undefined;
  if (isRunning(unit)) return spec.reload && !hasNewFile && notified !== 'restart' ? 'reload-or-restart' : 'restart';
  if (unit.ActiveState === 'inactive') return spec.state === 'running' ? 'start' : undefined;
  // It was meant to run: it has failed, perhaps on the old configuration, or is starting with that.
  return spec.masked || (isMasked(found) && spec.masked === undefined) ? undefined : 'restart';
}

function obstacle(spec: ServiceSpec, found: ObservedService, notified: Notified): string | undefined {
  const wantsUnit = spec.state === 'running' || spec.enabled === true;
  const bringsFile = typeof spec.unit === 'string';
  if (isMasked(found) && spec.masked === undefined && (wantsUnit || bringsFile)) {
    return 'The unit is masked. Set "masked: false" to unmask it.';
  }
  const needsUnit = wantsUnit || (notified && spec.state === undefined && !spec.masked);
  if (isMissing(found) && needsUnit && !bringsFile && !found.expected) {
    return `There is no unit ${found.unit.Id}. Install its package first, or give its text in "unit".`;
  }
  if (spec.state === 'running' && endsByItself(found.unit) && !needsFile(spec, found) && !found.restartOwed) {
    return 'The unit is a oneshot that ends by itself, so it can\'t be kept running. Leave "state" out.';
  }
  return undefined;
}

export function diffService(
  spec: ServiceSpec,
  found: ObservedService,
  notified: Notified,
): Difference | Failure | undefined {
  const reason = obstacle(spec, found, notified);
  if (reason) return new Failure(reason);
  const { Id, ActiveState } = found.unit;
  const enablement = enablementVerb(spec, found);
  const job = jobVerb(spec, found, notified);
  const changes = [
    ...(needsFile(spec, found) ? [textDiff(unitPath(Id), found.text, spec.unit ?? undefined)] : []),
    ...(needsMask(spec, found) || needsUnmask(spec, found) ? fieldChange('masked', !spec.masked, spec.masked) : []),
    ...(enablement ? fieldChange('enabled', enablement === 'disable', enablement === 'enable') : []),
    ...(job === 'start' || job === 'stop'
      ? [`state: ${ActiveState} -> ${job === 'stop' ? 'stopped' : 'running'}`]
      : []),
  ];
  const runs = job === 'restart' ? ['restart'] : job === 'reload-or-restart' ? ['reload'] : [];
  if (changes.length === 0)
    return differenceOf('run', runs.length === 0 && found.restartOwed ? ['daemon-reload'] : runs);
  const action = spec.state === 'absent' ? 'delete' : isMissing(found) && !spec.masked ? 'create' : 'update';
  return differenceOf(action, [...changes, ...runs]);
}

/** Puts back the fields that the spec sets, and no others. */
export function inverseOfService(spec: ServiceSpec, found: ObservedService): ServiceSpec {
  if (isMissing(found) && typeof spec.unit === 'string') return { state: 'absent' };
  const removes = spec.state === 'absent';
  const enabled = spec.enabled !== undefined || removes ? isEnabled(found) : undefined;
  return {
    ...(spec.state && { state: isRunning(found.unit) ? 'running' : 'stopped' }),
    ...(enabled !== undefined && { enabled }),
    ...(spec.masked !== undefined && { masked: isMasked(found) }),
    ...((spec.unit !== undefined || removes) && { unit: found.text ?? null }),
  };
}
