import type { Json, JsonObject } from '@trueup/shared/json';
import type { ResourceType } from '@trueup/shared/resources/resource-type';
import type { CheckedResource } from '../site/site.ts';
import { printable } from '../site/wording.ts';
import { Conformer, type Fault, type Schema } from './conform.ts';

export interface ResourceProblem {
  /** `name`, or a field. Left out when the fault is the whole resource's. */
  field?: string;
  /** A whole sentence, which starts with the resource's id. */
  message: string;
}

export type ResourceCheck = { resource: CheckedResource } | { problems: ResourceProblem[] };

/** An id must fit the protocol's, and no path can be longer. */
const longestName = 4096;

function problemsOf(subject: string, faults: Fault[], sensitive: boolean): ResourceProblem[] {
  return faults.map(({ path: [field], sentence, discreet }) => ({
    ...(field === undefined ? {} : { field }),
    message: `${printable(subject)} ${sensitive ? discreet : sentence}`,
  }));
}

/** The name as it goes into the catalog, if it is valid. */
export function normaliseName(type: ResourceType, name: Json, conformer = new Conformer()): string | undefined {
  const before = conformer.faults.length;
  const normal = conformer.value(type.name as Schema, name, ['name']);
  if (conformer.faults.length === before) conformer.value({ type: 'string', maxLength: longestName }, normal, ['name']);
  return conformer.faults.length === before ? String(normal) : undefined;
}

/**
 * Normalises a resource's name and fields, and checks them. A field that is null counts as left out.
 * With `sensitive`, no problem shows a field's value.
 */
export function checkResource(type: ResourceType, name: Json, fields: JsonObject, sensitive = false): ResourceCheck {
  const conformer = new Conformer();
  const normal = normaliseName(type, name, conformer);
  const spec = conformer.map(type.fields as Schema, fields, []);
  const subject = `${type.type}:${normal ?? (typeof name === 'object' ? '…' : name)}`;
  if (normal === undefined || conformer.faults.length > 0) {
    return { problems: problemsOf(subject, conformer.faults, sensitive) };
  }
  const sentences = type.problems?.(normal, spec) ?? [];
  if (sentences.length > 0) {
    const worded = (sentence: string): string => (sensitive ? withoutValues(sentence, spec) : sentence);
    return { problems: sentences.map((sentence) => ({ message: `${printable(subject)} ${worded(sentence)}` })) };
  }
  return { resource: { id: `${type.type}:${type.identity?.(normal, spec) ?? normal}`, name: normal, spec } };
}

function withoutValues(sentence: string, value: Json): string {
  if (typeof value === 'object') return Object.values(value ?? {}).reduce(withoutValues, sentence);
  const text = String(value);
  // A short value would also match the letters of the sentence's own words.
  const forms = [JSON.stringify(text), `"${text}"`, ...(text.length > 3 ? [text] : [])];
  return forms.reduce((hidden, form) => hidden.replaceAll(form, '(hidden)'), sentence);
}

export interface KnownParts {
  name: Json | undefined;
  fields: JsonObject;
  /** The fields that hold templates. */
  deferred: string[];
  /** Those of them that will be text, and so can't turn out to be null. */
  texts: string[];
}

/** Of a type's own rules, those on which fields are given hold whatever the templates come to. */
function presenceProblems(type: ResourceType, spec: JsonObject, { deferred, texts }: KnownParts): string[] {
  const { properties = {}, required = [] } = type.fields as Schema;
  const standIns = texts.filter((field) => properties[field]?.type === 'string');
  if (required.some((field) => deferred.includes(field) && !standIns.includes(field))) return [];
  const assumed = { ...spec, ...Object.fromEntries(standIns.map((field) => [field, 'text'])) };
  const certain = deferred.length === 0 ? /^(has both|needs|needs exactly one of) "/ : /^has both "/;
  return (type.problems?.('text', assumed) ?? []).filter((sentence) => certain.test(sentence));
}

/** Checks what is known of a resource before it is rendered. */
export function checkKnownParts(type: ResourceType, subject: string, known: KnownParts): ResourceProblem[] {
  const conformer = new Conformer();
  if (known.name !== undefined) normaliseName(type, known.name, conformer);
  const spec = conformer.map(type.fields as Schema, known.fields, [], known.deferred);
  if (conformer.faults.length > 0) return problemsOf(subject, conformer.faults, false);
  return presenceProblems(type, spec, known).map((sentence) => ({ message: `${subject} ${sentence}` }));
}
