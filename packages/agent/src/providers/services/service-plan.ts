import type { ServiceSpec } from '@trueup/shared/resources/service';
import { isTemplateUnit, unitPath } from '@trueup/shared/resources/system-names';
import { differenceOf, fieldChange, listLine } from '../common/diff-lines.ts';
import { textDiff } from '../common/text-diff.ts';
import { type Difference, Failure, type Notified } from '../provider.ts';
import {
  changesOfRelated,
  inverseOfRelated,
  type RelatedChange,
  type RelatedUnit,
  relatedLines,
  type Situation,
} from './related-units.ts';
import { changesDefinition } from './unit-definition.ts';
import { endsByItself, isRunning, isSocket, isStopped, namesIn, type UnitStatus } from './unit-status.ts';

export interface ObservedService {
  /** The resource's name, with its suffix. It differs from `unit.Id` if it is an alias. */
  name: string;
  unit: UnitStatus;
  /** The target of the link at its path in /etc/systemd/system: an alias, a mask or a unit that lies elsewhere. */
  link?: string;
  /** Whether nothing is at that path. */
  isVacant?: boolean;
  /** The unit that the name is an alias of, where the spec gives the name a file of its own. */
  replacedAlias?: string;
  /** Its new file has other [Install] settings than the one that it was enabled with. */
  hasNewInstall?: boolean;
  /** What the change does to other units. Only looked up where there is a change. */
  affected?: { also: string[]; links: string[]; dependents: string[]; conflicting: string[] };
  /** The units that trigger or enable it. Before level 2 they are neither looked up nor changed. */
  related?: RelatedUnit[];
  /** The spec is that of a revert. */
  isRevert?: boolean;
  /** Of a socket: the running service that it triggers. Only looked up where there is a change. */
  serves?: string[];
  /** Of a socket: a generator writes its settings. */
  isGenerated?: boolean;
  /** Its files have changed since systemd read them. Only looked up where that turns a reload into a restart. */
  isOutdated?: boolean;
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

/** Undefined where it has no links of its own to make: a static, indirect, generated or transient unit. */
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

const maskLink = '/dev/null';

/** The revert of an alias's mask leaves the unit behind it alone, whoever has masked that since. */
export const needsUnmask = (spec: ServiceSpec, found: ObservedService): boolean =>
  spec.masked === false && (spec.id === undefined ? isMasked(found) : found.link === maskLink);

/** An alias is masked by itself. To unmask one, the mask that stops it has to go, which may be the real unit's. */
export function maskedName(spec: ServiceSpec, found: ObservedService): string {
  if (spec.masked) return spec.id ?? found.name;
  return spec.id === undefined && found.link !== maskLink ? found.unit.Id : found.name;
}

/** A revert puts a link back only where it overwrites nothing. */
export const needsLink = (spec: ServiceSpec, found: ObservedService): boolean =>
  spec.link !== undefined &&
  (found.isVacant === true || needsFile(spec, found) || (needsUnmask(spec, found) && found.link === maskLink));

/** `reenable` starts by disabling, which for a template would disable all its instances. */
export function relinkVerb(spec: ServiceSpec, found: ObservedService): 'enable' | 'reenable' | undefined {
  if (!spec.enabled || !found.hasNewInstall || found.unit.UnitFileState !== 'enabled') return undefined;
  return isTemplateUnit(found.unit.Id) ? 'enable' : 'reenable';
}

export function enablementVerb(spec: ServiceSpec, found: ObservedService): 'enable' | 'disable' | undefined {
  const wanted = spec.state === 'absent' ? false : spec.enabled;
  if (wanted === undefined || wanted === (isEnabled(found) ?? wanted)) return undefined;
  return wanted ? 'enable' : 'disable';
}

/** Disabling a unit whose file lies elsewhere also removes the link by which systemd finds that file. */
export const keepsLink = (spec: ServiceSpec, found: ObservedService): boolean =>
  enablementVerb(spec, found) === 'disable' &&
  spec.state !== 'absent' &&
  found.name === found.unit.Id &&
  found.link !== undefined &&
  found.link !== maskLink &&
  !needsMask(spec, found) &&
  !needsFile(spec, found);

const situationOf = (spec: ServiceSpec, found: ObservedService, notified: Notified): Situation => ({
  spec,
  isRevert: found.isRevert === true,
  starts: spec.state === 'running' && isStopped(found.unit),
  notified,
});

export const relatedChanges = (spec: ServiceSpec, found: ObservedService, notified: Notified): RelatedChange[] =>
  changesOfRelated(found.related ?? [], situationOf(spec, found, notified));

export function jobVerb(spec: ServiceSpec, found: ObservedService, notified: Notified): JobVerb | undefined {
  const { unit } = found;
  if (spec.state === 'stopped' || spec.state === 'absent') return isStopped(unit) ? undefined : 'stop';
  const hasNewFile = found.restartOwed || needsFile(spec, found);
  if (!hasNewFile && !notified) return spec.state === 'running' && !isRunning(unit) ? 'start' : undefined;
  const isRedefined = hasNewFile || found.isOutdated || changesDefinition(notified, unit);
  if (isRunning(unit)) return spec.reload && !isRedefined && notified !== 'restart' ? 'reload-or-restart' : 'restart';
  if (unit.ActiveState === 'inactive') return spec.state === 'running' ? 'start' : undefined;
  // It was meant to run: it has failed, perhaps on the old configuration, or is starting with that.
  return spec.masked || (isMasked(found) && spec.masked === undefined) ? undefined : 'restart';
}

function whyImpossible(spec: ServiceSpec, found: ObservedService, notified: Notified): string | undefined {
  const wantsUnit = spec.state === 'running' || spec.enabled === true;
  const bringsFile = typeof spec.unit === 'string';
  if (isMasked(found) && spec.masked === undefined && (wantsUnit || bringsFile)) {
    return 'The unit is masked. Set "masked: false" to unmask it.';
  }
  const needsUnit = wantsUnit || (notified && spec.state === undefined && !spec.masked);
  if (isMissing(found) && needsUnit && !bringsFile && !found.expected) {
    return `There is no unit ${found.unit.Id}. Install its package first, or give its text in "unit".`;
  }
  if (spec.enabled && found.related && found.unit.UnitFileState === 'transient' && !bringsFile) {
    return 'The unit is transient, so it is gone after a reboot and can\'t be enabled. Give its text in "unit".';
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
  const reason = whyImpossible(spec, found, notified);
  if (reason) return new Failure(reason);
  const { name, unit, affected } = found;
  const ofUnit = (id: string, lines: string[]): string[] =>
    lines.map((line) => (id === name ? line : `${id}: ${line}`));
  const enablement = enablementVerb(spec, found);
  const job = jobVerb(spec, found, notified);
  const related = relatedChanges(spec, found, notified);
  const lasting = related.map((change) => ({ ...change, job: change.job === 'restart' ? undefined : change.job }));
  const changesMask = needsMask(spec, found) || needsUnmask(spec, found);
  const changes = [
    ...(needsFile(spec, found) ? [textDiff(unitPath(name), found.text, spec.unit ?? undefined)] : []),
    ...linkChanges(spec, found),
    ...ofUnit(maskedName(spec, found), changesMask ? fieldChange('masked', !spec.masked, spec.masked) : []),
    ...ofUnit(unit.Id, [
      ...(enablement ? fieldChange('enabled', enablement === 'disable', enablement === 'enable') : []),
      ...(relinkVerb(spec, found) ? ['enable it anew, for its new [Install] section'] : []),
      ...(job === 'start' || job === 'stop'
        ? [`state: ${unit.ActiveState} -> ${job === 'stop' ? 'stopped' : 'running'}`]
        : []),
    ]),
    ...lasting.flatMap(relatedLines),
    ...listLine(enablement === 'disable' ? 'also disables' : 'also enables', affected?.also),
    ...listLine('removes the links', affected?.links),
  ];
  const runs = [
    ...ofUnit(unit.Id, job === 'restart' ? ['restart'] : job === 'reload-or-restart' ? ['reload'] : []),
    ...related.flatMap((change) =>
      change.job === 'restart' ? relatedLines({ ...change, enablement: undefined }) : [],
    ),
    ...ofUnit(
      unit.Id,
      restartsWithSocket(found, job, related) && job !== 'restart' ? ['restart, with its socket'] : [],
    ),
    ...consequences(found, job, related),
    ...(job === 'stop' || enablement === 'disable' ? leftInPlace(found, job, related) : []),
  ];
  if (changes.length === 0)
    return differenceOf('run', runs.length === 0 && found.restartOwed ? ['daemon-reload'] : runs);
  const action = spec.state === 'absent' ? 'delete' : isMissing(found) && !spec.masked ? 'create' : 'update';
  return differenceOf(action, [...changes, ...runs], removedLinks(spec, found, related));
}

/** A socket can't start beside its service. */
export const restartsWithSocket = (
  { unit }: ObservedService,
  job: JobVerb | undefined,
  related: RelatedChange[],
): boolean =>
  job !== 'stop' &&
  !isStopped(unit) &&
  related.some(
    (change) =>
      isSocket(change.unit) &&
      namesIn(change.unit.Triggers).includes(unit.Id) &&
      (change.job === 'start' || change.job === 'restart'),
  );

function consequences(found: ObservedService, job: JobVerb | undefined, related: RelatedChange[]): string[] {
  const { dependents = [], conflicting = [] } = found.affected ?? {};
  const jobs = [job, ...related.map((change) => change.job)];
  if (jobs.includes('stop')) return listLine('also stops', dependents);
  const hasSocket = found.related !== undefined && job !== undefined && isSocket(found.unit);
  const restarts = jobs.includes('restart') || hasSocket || restartsWithSocket(found, job, related);
  return [
    ...(restarts
      ? listLine('also restarts', [...new Set([...(hasSocket ? (found.serves ?? []) : []), ...dependents])])
      : []),
    ...(job === 'start' || job === 'restart' ? listLine('also stops', conflicting) : []),
  ];
}

/** Whoever stops a unit expects its port to close, so the diff says what may keep it open. */
function leftInPlace(found: ObservedService, job: JobVerb | undefined, related: RelatedChange[]): string[] {
  const { unit, serves = [], affected } = found;
  const closing = related.filter((change) => job !== 'stop' || change.job === 'stop');
  const going = [...closing.map((change) => change.unit.Id), ...(affected?.dependents ?? [])];
  const idle = (found.related ?? []).flatMap((each) => (isStopped(each.unit) ? each.unit.Id : []));
  const triggers = namesIn(unit.TriggeredBy).filter((name) => !going.includes(name) && !idle.includes(name));
  const running = job === 'stop' ? serves.filter((name) => !going.includes(name)) : [];
  return [...listLine('can still be started by', triggers), ...listLine('leaves running', running)];
}

/** The links that go, other than those which enable the unit itself: aliases, and those of instances and `Also=` units. */
function removedLinks(spec: ServiceSpec, found: ObservedService, related: RelatedChange[]): string[] {
  const units = [
    ...(enablementVerb(spec, found) === 'disable' ? [found.unit.Id] : []),
    ...related.flatMap(({ unit, enablement }) => (enablement === 'disable' ? unit.Id : [])),
  ];
  const disabled = units.length > 0 ? (found.affected?.links ?? []) : [];
  const isEnabling = (path: string): boolean => units.some((id) => path !== unitPath(id) && path.endsWith(`/${id}`));
  const replaced = replacesLink(spec, found) ? [unitPath(found.name)] : [];
  return [...new Set([...replaced, ...disabled.filter((path) => !isEnabling(path))])];
}

/** Whether a file or a mask takes the place of a link that is not a mask. */
export function replacesLink(spec: ServiceSpec, found: ObservedService): boolean {
  if (found.link === undefined || found.link === maskLink) return false;
  return typeof spec.unit === 'string' || (needsMask(spec, found) && found.name !== found.unit.Id && !spec.id);
}

function linkChanges(spec: ServiceSpec, found: ObservedService): string[] {
  const path = unitPath(found.name);
  return [
    ...(found.replacedAlias ? [`it is no longer an alias of ${found.replacedAlias}`] : []),
    ...(replacesLink(spec, found) ? [`replaces the link ${path} -> ${found.link}`] : []),
    ...(needsLink(spec, found) ? [`puts back the link ${path} -> ${spec.link}`] : []),
  ];
}

/** Puts back the fields that the spec sets, and no others. */
export function inverseOfService(spec: ServiceSpec, found: ObservedService): ServiceSpec {
  const removes = spec.state === 'absent';
  const mayUnlink = removes || [spec.enabled, spec.masked, spec.unit].some((field) => field !== undefined);
  const link = mayUnlink && found.link !== undefined && found.link !== maskLink && { link: found.link };
  if (isMissing(found) && typeof spec.unit === 'string') return { state: 'absent', id: found.name, ...link };
  const related = inverseOfRelated(found.related ?? [], situationOf(spec, found, false));
  const enabled = spec.enabled !== undefined || removes ? isEnabled(found) : undefined;
  return {
    ...(spec.state && { state: isRunning(found.unit) ? 'running' : 'stopped' }),
    ...(enabled !== undefined && { enabled }),
    ...(spec.masked !== undefined && { masked: isMasked(found) }),
    ...((spec.unit !== undefined || removes) && { unit: found.text ?? null }),
    ...(found.unit.Id !== found.name && { id: found.unit.Id }),
    ...link,
    ...(Object.keys(related).length > 0 && { related }),
  };
}
