import { canonicalJson, type JsonObject } from '@trueup/shared/json';
import type { Difference } from '../provider.ts';

export type Current = JsonObject | null;

/** `state` says whether the resource exists when it is `present` or `absent`. Any other value is the provider's own. */
function settingsOf(spec: JsonObject): JsonObject {
  const { state, ...settings } = spec;
  return state === 'present' || state === 'absent' ? settings : spec;
}

/** A field that the provider doesn't report, such as a password or an address to call, is not compared. */
function reportedFields(spec: JsonObject, current: JsonObject): string[] {
  return Object.keys(settingsOf(spec)).filter((field) => Object.hasOwn(current, field));
}

function listing(sign: string, fields: JsonObject): string {
  return Object.entries(fields)
    .map(([field, value]) => `${sign}${field}: ${canonicalJson(value)}`)
    .join('\n');
}

export function compare(spec: JsonObject, current: Current, notified: boolean): Difference | undefined {
  if (spec.state === 'absent') return current ? { action: 'delete', diff: listing('-', current) } : undefined;
  if (!current) return { action: 'create', diff: listing('+', settingsOf(spec)) };
  const changes = reportedFields(spec, current).flatMap((field) => {
    const [before, after] = [canonicalJson(current[field]), canonicalJson(spec[field])];
    return before === after ? [] : [`${field}: ${before} -> ${after}`];
  });
  if (changes.length > 0) return { action: 'update', diff: changes.join('\n') };
  return notified ? { action: 'run', diff: '' } : undefined;
}

/** The spec that puts back what was observed. It keeps the fields that only say where the resource is. */
export function inverseOf(spec: JsonObject, current: Current): JsonObject {
  if (!current) return { ...spec, state: 'absent' };
  if (spec.state === 'absent') return { ...settingsOf(spec), ...current };
  return {
    ...spec,
    ...Object.fromEntries(reportedFields(spec, current).map((field) => [field, current[field] ?? null])),
  };
}
