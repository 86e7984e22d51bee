import { canonicalJson, compareText, type Json } from '@trueup/shared/json';
import type { DataNode } from '../site/site.ts';
import type { Place } from '../site/site-files.ts';
import { areEqualInRank, type RankedGroup } from './group-ranks.ts';

/** What one layer says at one key. Lists of these run from the lowest layer to the highest. */
export interface Setting {
  /** `data`, `group web` or `host web-01`. */
  layer: string;
  rank?: RankedGroup;
  node: DataNode;
}

export interface Disagreement {
  path: string[];
  between: [Setting, Setting];
}

export interface ValueOrigin {
  layer: string;
  place: Place;
  value: Json;
}

export interface TracedValue {
  key: string;
  value: Json;
  origin: ValueOrigin;
  /** Nearest first. */
  overrode: ValueOrigin[];
}

function hidesLower({ node }: Setting): boolean {
  return node.entries === undefined || node.replace === true;
}

/** The settings that have a part in the result. */
function visible(settings: Setting[]): Setting[] {
  const cut = settings.findLastIndex(hidesLower);
  const isUnderMap = cut < settings.length - 1 && settings[cut]?.node.entries === undefined;
  return settings.slice(isUnderMap ? cut + 1 : Math.max(cut, 0));
}

function byKey(settings: Setting[]): Map<string, Setting[]> {
  const keys = new Map<string, Setting[]>();
  for (const setting of settings) {
    // Written out, because the shared `append` makes merging a fleet's data a sixth slower.
    for (const [key, node] of setting.node.entries ?? []) {
      if (!keys.get(key)?.push({ ...setting, node })) keys.set(key, [{ ...setting, node }]);
    }
  }
  return new Map([...keys].sort(([a], [b]) => compareText(a, b)));
}

function areRivals(a: Setting, b: Setting): boolean {
  return a.rank !== undefined && b.rank !== undefined && areEqualInRank(a.rank, b.rank);
}

/** Two groups whose values would stand or fall by the mere order of their turns. */
function disagreementIn(settings: Setting[]): [Setting, Setting] | undefined {
  const live = settings.filter(
    (setting, index) =>
      !settings.some((other, later) => later > index && hidesLower(other) && !areRivals(setting, other)),
  );
  for (const [index, upper] of live.entries()) {
    const differs = (lower: Setting): boolean =>
      areRivals(lower, upper) &&
      (hidesLower(lower) || hidesLower(upper)) &&
      canonicalJson(lower.node.value) !== canonicalJson(upper.node.value);
    const lower = live.slice(0, index).find(differs);
    if (lower) return [lower, upper];
  }
  return undefined;
}

/** The merged value, frozen. What only one layer sets is shared, not copied. */
export function mergeData(settings: Setting[], disagreements: Disagreement[], path: string[] = []): Json {
  const between = settings.length > 1 ? disagreementIn(settings) : undefined;
  if (between) disagreements.push({ path, between });
  const parts = visible(settings);
  if (parts[0] && parts.length === 1) return parts[0].node.value;
  const entries = [...byKey(parts)].map(([key, inner]) => [key, mergeData(inner, disagreements, [...path, key])]);
  return Object.freeze(Object.fromEntries(entries));
}

function originOf({ layer, node }: Setting): ValueOrigin {
  return { layer, place: node.place, value: node.value };
}

/** Each leaf of the merged value. `hidden` holds what a `!replace` or a scalar further up has put out of play. */
export function traceData(settings: Setting[], hidden: Setting[] = [], path: string[] = []): TracedValue[] {
  const parts = visible(settings);
  const keys = byKey(parts);
  const top = settings.at(-1);
  if (top && keys.size === 0 && path.length > 0) {
    const overrode = [...hidden, ...settings.slice(0, -1)].reverse().map(originOf);
    return [{ key: path.join('.'), value: top.node.value, origin: originOf(top), overrode }];
  }
  const hiddenKeys = byKey([...hidden, ...settings.slice(0, settings.length - parts.length)]);
  return [...keys].flatMap(([key, inner]) => traceData(inner, hiddenKeys.get(key), [...path, key]));
}
