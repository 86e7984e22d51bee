import { parseDuration } from '@trueup/shared/duration';
import { describeTarget } from '../inventory/targets.ts';
import { RolloutKeys, WindowKeys } from '../schema/site-schema.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { MaintenanceWindow, RolloutSettings, Share } from '../site/rollout-settings.ts';
import { quote } from '../site/wording.ts';
import type { Entry, Node } from '../yaml/yaml-tree.ts';
import type { PatternReader } from './parse-inventory.ts';
import { itemsOf, Section } from './section.ts';

const week = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];

export function shareOf(value: number | string): Share {
  return typeof value === 'number' ? { count: value } : { percent: Number.parseFloat(value) };
}

/** `sat`, `Saturday`, or a run such as `fri-mon`. */
function daysOf(text: string): number[] | undefined {
  const ends = text.split('-').map((end) => end.trim().toLowerCase());
  const [first = -1, last = first] = ends.map((end) => week.findIndex((day) => end.length > 2 && day.startsWith(end)));
  if (first < 0 || last < 0 || ends.length > 2) return undefined;
  return Array.from({ length: ((last - first + 7) % 7) + 1 }, (_, offset) => (first + offset) % 7);
}

function minutesOf(time = '0:00'): number {
  const [hours = 0, minutes = 0] = time.split(':').map(Number);
  return (hours * 60 + minutes) % (24 * 60);
}

export function isTimezone(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat('en', { timeZone });
    return true;
  } catch {
    return false;
  }
}

function parseWindow(node: Node, problems: ProblemList): MaintenanceWindow {
  const section = new Section({ place: node.place, node }, WindowKeys, 'The window', problems);
  const refuse = (key: string, message: string): undefined => problems.error(section.placeOf(key), message);
  const days = (section.value('days') ?? ['sun-sat']).flatMap(
    (text) => daysOf(text) ?? refuse('days', `${quote(text)} is not a day. Write sat, [sat, sun] or mon-fri.`) ?? [0],
  );
  if (days.length === 0) refuse('days', 'A window with no days never opens. Name some, or remove "days".');
  if (section.value('from') === '24:00') refuse('from', 'A window opens at 00:00, not at 24:00.');
  const timezone = section.value('timezone') ?? 'UTC';
  if (!isTimezone(timezone)) refuse('timezone', `${quote(timezone)} is not a time zone. Write one as Europe/Berlin.`);
  const [from, to] = [minutesOf(section.value('from')), minutesOf(section.value('to'))];
  return { days: [...new Set(days)].sort(), from, to, timezone };
}

export function parseRollout(entry: Entry, problems: ProblemList, patterns: PatternReader): RolloutSettings {
  const section = new Section(entry, RolloutKeys, 'The rollout', problems);
  const [written, spread] = [section.node('canary_hosts'), section.value('spread')];
  const canaryHosts = written && patterns.target(written);
  const settings: RolloutSettings = {
    canary: shareOf(section.value('canary') ?? 1),
    ...(canaryHosts && { canaryHosts: { hosts: { ...canaryHosts }, label: describeTarget(canaryHosts) } }),
    ...(section.value('promote') === 'manual' && { promote: 'manual' }),
    ...(spread !== undefined && { spread }),
    ...(section.value('inputs') === 'staged' && { inputs: 'staged' }),
    batch: shareOf(section.value('batch') ?? '25%'),
    maxFailed: shareOf(section.value('max_failed') ?? 0),
    soakMs: parseDuration(section.value('soak') ?? '0s'),
    stepTimeoutMs: parseDuration(section.value('step_timeout') ?? '10m'),
    onFailure: section.value('on_failure') ?? 'rollback',
    windows: itemsOf(section.node('windows')).map((node) => parseWindow(node, problems)),
  };
  if (Object.values(settings.batch)[0] === 0) {
    problems.error(section.placeOf('batch'), 'A batch of no hosts would never finish. Write at least 1.');
  }
  const needingCanaries = { canary_hosts: settings.canaryHosts, promote: settings.promote, inputs: settings.inputs };
  for (const [key, value] of Object.entries(needingCanaries)) {
    if (value === undefined || Object.values(settings.canary)[0] !== 0) continue;
    problems.error(
      section.placeOf(key),
      `${quote(key)} needs a canary, and "canary" is 0. Raise that, or remove this.`,
    );
  }
  if (settings.stepTimeoutMs === 0) {
    problems.error(section.placeOf('step_timeout'), 'Every step would fail at once. Give "step_timeout" more time.');
  }
  return settings;
}
