import { parseDuration } from '@trueup/shared/duration';
import { messageOf } from '@trueup/shared/errors';
import { isJsonObject, type JsonObject } from '@trueup/shared/json';
import type { CustomProvider } from '@trueup/shared/protocol/catalog';
import { builtInTypes } from '@trueup/shared/resources/built-in';
import { label } from '@trueup/shared/resources/fields';
import type { ResourceType } from '@trueup/shared/resources/resource-type';
import { traitsOfKind } from '@trueup/shared/resources/traits';
import { Ajv, type ErrorObject, type ValidateFunction } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import type { TObject } from 'typebox';
import { contentPath } from '../schema/references.ts';
import { ProviderKeys, ResourceKeys } from '../schema/site-schema.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { SourceFile } from '../site/site-files.ts';
import { printable, quote, suggest } from '../site/wording.ts';
import { type Entry, jsonOf } from '../yaml/yaml-tree.ts';
import { Section } from './section.ts';

type ProviderSection = Section<typeof ProviderKeys>;

function sentenceOf({ instancePath, message = 'is invalid' }: ErrorObject): string {
  const field = instancePath.slice(1).replaceAll('/', '.');
  return `doesn't fit its schema: ${field === '' ? 'it' : quote(field)} ${printable(message)}.`;
}

/** As for a built-in type, a field that the schema doesn't list is an error, unless the schema says otherwise. */
function schemaOf(section: ProviderSection): JsonObject {
  section.map('schema');
  const node = section.node('schema');
  const written = node?.kind === 'map' ? (jsonOf(node) as JsonObject) : {};
  const isComposed = ['allOf', 'anyOf', 'oneOf', '$ref'].some((keyword) => keyword in written);
  const isClosed = 'properties' in written && !isComposed;
  return { type: 'object', ...(isClosed ? { additionalProperties: false } : {}), ...written };
}

function compile(schema: JsonObject, section: ProviderSection): ValidateFunction | undefined {
  const Validator = String(schema.$schema).includes('2020-12') ? Ajv2020 : Ajv;
  const options = { strictTypes: false, strictTuples: false, validateFormats: false, logger: false } as const;
  try {
    if (schema.type !== 'object' || schema.$async) throw new Error('it must describe an object, synchronously');
    return new Validator({ ...options, keywords: ['x-kind', 'x-expected'] }).compile(schema);
  } catch (error) {
    const message = `${section.subject} has an invalid schema: ${printable(messageOf(error))}.`;
    return section.problems.error(section.placeOf('schema'), message);
  }
}

function typeOf(name: string, section: ProviderSection): ResourceType {
  const schema = schemaOf(section);
  const validate = compile(schema, section);
  const fields = isJsonObject(schema.properties) ? Object.keys(schema.properties) : [];
  for (const field of fields.filter((each) => Object.hasOwn(ResourceKeys.properties, each))) {
    const message = `Every resource has ${quote(field)} already, so it can't be a field of ${quote(name)}. Rename it.`;
    section.problems.error(section.placeOf('schema'), message);
  }
  const lock = section.value('lock');
  if (lock !== undefined && schema.additionalProperties === false && !fields.includes(lock)) {
    const message = `${section.subject} has no field ${quote(lock)} to lock by.${suggest(lock, fields)}`;
    section.problems.error(section.placeOf('lock'), message);
  }
  return {
    ...traitsOfKind.custom,
    type: name,
    summary: section.value('description') ?? `A resource of the provider ${name}.`,
    name: label(),
    fields: (validate ? schema : { type: 'object' }) as unknown as TObject,
    problems: (_name, spec) => (!validate || validate(spec) ? [] : (validate.errors ?? []).slice(-1).map(sentenceOf)),
  };
}

export function parseProvider(
  name: string,
  entry: Entry,
  { problems, files }: { problems: ProblemList; files: ReadonlyMap<string, SourceFile> },
): { provider: CustomProvider; type: ResourceType } {
  const section = new Section(entry, ProviderKeys, `The provider ${quote(name)}`, problems);
  const builtIn = builtInTypes.get(name)?.yieldsToSite ? undefined : builtInTypes.get(name);
  if (builtIn || name === 'module') {
    problems.error(entry.place, `${quote(name)} is a built-in resource type. Give the provider another name.`);
  }
  const path = section.value('program');
  const program = path === undefined ? undefined : files.get(contentPath('files', path));
  if (path !== undefined && program === undefined) {
    problems.error(
      section.placeOf('program'),
      `There is no ${quote(path)} under files/.${suggest(path, files.keys())}`,
    );
  }
  const timeoutMs = parseDuration(section.value('timeout') ?? '1m');
  if (timeoutMs === 0) problems.error(section.placeOf('timeout'), 'Every call would fail at once. Give it more time.');
  const lockField = section.value('lock');
  const provider = {
    type: name,
    program: { digest: program?.digest ?? '', size: program?.size ?? 0 },
    protocol: section.value('protocol') ?? 1,
    batchSize: section.value('batch_size') ?? 100,
    concurrency: section.value('concurrency') ?? 1,
    timeoutMs,
    ...(lockField === undefined ? {} : { lockField }),
  };
  return { provider, type: builtIn ?? typeOf(name, section) };
}
