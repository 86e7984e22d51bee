// A service doesn't start only by itself. A socket, a timer or a path unit may trigger it, and an `indirect` one is
// enabled through the units that its `Also=` names. Stopping ssh.service achieves nothing while ssh.socket listens. So
// from level 2 on, what a spec says of a service reaches these related units too, unless the site declares otherwise.
import type { RelatedState, ServiceSpec } from '@trueup/shared/resources/service';
import { fieldChange } from '../common/diff-lines.ts';
import type { Notified } from '../provider.ts';
import { changesDefinition } from './unit-definition.ts';
import { isRunning, isSocket, isStopped, type UnitStatus } from './unit-status.ts';

export interface RelatedUnit {
  unit: UnitStatus;
  /**
   * - `trigger`: it starts the service on demand.
   * - `rival`: a socket that starts an instance for each connection in the service's place, and conflicts with it.
   * - `also`: it is only named by `Also=`, or by a revert.
   */
  role: 'trigger' | 'rival' | 'also';
  /** The service is indirect, and enabling it enables this unit. */
  enablesIt?: boolean;
  /** A generator writes its settings, from files that systemd doesn't know of. */
  isGenerated?: boolean;
  /** What the site's own resources say of it. One that is pending may say anything. */
  declared?: ServiceSpec | 'pending';
  /** Stopping it would stop another unit that the site wants running, whose repair would start it again. */
  isNeeded?: boolean;
}

export interface RelatedChange {
  unit: UnitStatus;
  job?: 'start' | 'stop' | 'restart';
  enablement?: 'enable' | 'disable';
}

/** What is happening to the service itself. */
export interface Situation {
  spec: ServiceSpec;
  isRevert: boolean;
  starts: boolean;
  notified: Notified;
}

function isLeftToSite({ declared }: RelatedUnit, field: keyof RelatedState): boolean {
  if (declared === undefined || declared === 'pending') return declared === 'pending';
  const isWanted = declared.state === 'running' || declared.enabled === true;
  const isGone = declared.state === 'absent' || declared.masked === true;
  return isWanted || isGone || declared[field] !== undefined;
}

const isEnabled = ({ unit }: RelatedUnit): boolean => unit.UnitFileState === 'enabled';

function wantedState(related: RelatedUnit, { spec, isRevert, starts }: Situation): RelatedState['state'] {
  if (isLeftToSite(related, 'state')) return undefined;
  if (spec.related) return spec.related[related.unit.Id]?.state;
  // An earlier stop may have taken it along.
  if (starts && related.role === 'trigger' && isEnabled(related)) return 'running';
  const stops = spec.state === 'stopped' || spec.state === 'absent';
  return stops && !isRevert && related.role !== 'also' ? 'stopped' : undefined;
}

function wantedEnabled(related: RelatedUnit, { spec, isRevert }: Situation): boolean | undefined {
  if (isLeftToSite(related, 'enabled')) return undefined;
  if (isRevert) return spec.related?.[related.unit.Id]?.enabled;
  const wanted = spec.state === 'absent' ? false : spec.enabled;
  return related.enablesIt || (wanted === false && related.role !== 'also') ? wanted : undefined;
}

/** A socket takes new settings only when it restarts. One that has failed may have failed on the old ones. */
function needsRestart({ unit, role, isGenerated, declared }: RelatedUnit, { spec, notified }: Situation): boolean {
  if (!notified || role !== 'trigger' || !isSocket(unit) || unit.ActiveState === 'inactive') return false;
  if (spec.state === 'stopped' || spec.state === 'absent' || spec.masked) return false;
  if (typeof declared === 'object' && (declared.masked || (declared.state ?? 'running') !== 'running')) return false;
  return isGenerated === true || changesDefinition(notified, unit);
}

function jobOf(related: RelatedUnit, situation: Situation): RelatedChange['job'] {
  const wanted = wantedState(related, situation);
  if (wanted === 'stopped') return isStopped(related.unit) || related.isNeeded ? undefined : 'stop';
  if (needsRestart(related, situation)) return 'restart';
  return wanted === 'running' && !isRunning(related.unit) && related.unit.LoadState === 'loaded' ? 'start' : undefined;
}

function enablementOf(related: RelatedUnit, situation: Situation): RelatedChange['enablement'] {
  const wanted = wantedEnabled(related, situation);
  if (wanted === false) return isEnabled(related) ? 'disable' : undefined;
  return wanted && /^(disabled|enabled-runtime|linked)/.test(related.unit.UnitFileState) ? 'enable' : undefined;
}

export function changesOfRelated(units: RelatedUnit[], situation: Situation): RelatedChange[] {
  return units
    .map((each) => ({ unit: each.unit, job: jobOf(each, situation), enablement: enablementOf(each, situation) }))
    .filter(({ job, enablement }) => job ?? enablement);
}

export function relatedLines({ unit, job, enablement }: RelatedChange): string[] {
  const state = job === 'stop' ? 'stopped' : 'running';
  return [
    ...(enablement ? fieldChange('enabled', enablement === 'disable', enablement === 'enable') : []),
    ...(job === undefined ? [] : job === 'restart' ? [job] : [`state: ${unit.ActiveState} -> ${state}`]),
  ].map((line) => `${unit.Id}: ${line}`);
}

/**
 * What a revert puts back. It has the units that are up even if this change leaves them alone: a later version of the
 * resource may take them down, and the revert of a resource that leaves knows only what its first change found.
 */
export function inverseOfRelated(units: RelatedUnit[], situation: Situation): Record<string, RelatedState> {
  const { spec } = situation;
  const states = units.map((related): [string, RelatedState] => {
    const { unit } = related;
    const hasState = spec.state !== undefined && (isRunning(unit) || jobOf(related, situation) === 'start');
    const setsEnabled = spec.enabled !== undefined || spec.state === 'absent';
    const hasEnabled = setsEnabled && (isEnabled(related) || enablementOf(related, situation) !== undefined);
    const state = isRunning(unit) ? 'running' : 'stopped';
    return [unit.Id, { ...(hasState && { state }), ...(hasEnabled && { enabled: isEnabled(related) }) }];
  });
  return Object.fromEntries(states.filter(([, state]) => Object.keys(state).length > 0));
}
