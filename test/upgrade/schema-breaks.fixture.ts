// Compares two JSON Schemas, for what would break a program that was written against the older one.
import { isDeepStrictEqual } from 'node:util';

export interface Schema {
  $ref?: string;
  type?: string | string[];
  enum?: unknown[];
  const?: unknown;
  default?: unknown;
  anyOf?: Schema[];
  oneOf?: Schema[];
  allOf?: Schema[];
  if?: Schema;
  then?: Schema;
  items?: Schema;
  required?: string[];
  properties?: Record<string, Schema>;
  patternProperties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
}

/** A program writes an `input`, which may come to take more. It reads an `output`, which must keep its types. */
export type Direction = 'input' | 'output';

const valuesOf = (schema: Schema) => schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);

const typeOf = (value: unknown) => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

function typesOf(schema: Schema): string[] {
  const ofValues = valuesOf(schema)?.map(typeOf);
  return [...new Set([schema.type ?? ofValues ?? 'any'].flat())];
}

const takes = (schema: Schema, type: string): boolean =>
  typesOf(schema).some((own) => own === type || own === 'any' || (own === 'number' && type === 'integer'));

/** The alternatives that a schema allows, with references followed. */
function branchesOf(schema: Schema, document: object): Schema[] {
  if (schema.$ref) {
    const keys = schema.$ref.split('/').slice(1);
    return branchesOf(
      keys.reduce((inner, key) => inner[key], document),
      document,
    );
  }
  return (schema.anyOf ?? schema.oneOf)?.flatMap((branch) => branchesOf(branch, document)) ?? [schema];
}

/** The schema of the entries of a map. */
function entriesOf({ patternProperties = {}, additionalProperties }: Schema): Schema | undefined {
  return typeof additionalProperties === 'object' ? additionalProperties : Object.values(patternProperties)[0];
}

/** `documents` are what the `$ref`s of each side point into. Bounds and patterns are not compared. */
export function schemaBreaks(
  direction: Direction,
  root: string,
  schemas: [released: Schema, today: Schema],
  documents: [released: object, today: object] = schemas,
): string[] {
  function compare(place: string, released: Schema, today: Schema): string[] {
    const before = branchesOf(released, documents[0]);
    const now = branchesOf(today, documents[1]);
    const lost = before.flatMap(typesOf).filter((type) => !now.some((branch) => takes(branch, type)));
    const gained = now.flatMap(typesOf).filter((type) => !before.some((branch) => takes(branch, type)));
    if (lost.length > 0 || (direction === 'output' && gained.length > 0)) {
      const [was, is] = [before, now].map((branches) => [...new Set(branches.flatMap(typesOf))].join(' or '));
      return [`${place} was ${was}, and is ${is}`];
    }
    // Each alternative must live on in one of today's. Where it doesn't, the closest one says why.
    return before.flatMap((branch) =>
      typesOf(branch).flatMap((type) => {
        const heirs = now.filter((each) => takes(each, type));
        return heirs.map((heir) => compareBranch(place, branch, heir)).toSorted((a, b) => a.length - b.length)[0];
      }),
    );
  }

  function compareBranch(place: string, released: Schema, today: Schema): string[] {
    const inner = (suffix: string, before?: Schema, now?: Schema) =>
      before ? compare(`${place}${suffix}`, before, now ?? {}) : [];
    return [
      ...compareValues(place, released, today),
      ...compareFields(place, released, today),
      ...compareConditions(place, released, today),
      ...inner('[]', released.items, today.items),
      ...inner('.*', entriesOf(released), entriesOf(today)),
    ];
  }

  function compareValues(place: string, released: Schema, today: Schema): string[] {
    const [before, now] = [valuesOf(released), valuesOf(today)];
    if (released.default !== undefined && !isDeepStrictEqual(released.default, today.default)) {
      return [`${place} has another default than ${JSON.stringify(released.default)}`];
    }
    if (!now) return [];
    if (!before) return direction === 'input' ? [`${place} now takes only ${now.join(', ')}`] : [];
    return before
      .filter((value) => !now.some((each) => isDeepStrictEqual(each, value)))
      .map((value) => `${place} lost the value ${value}`);
  }

  function compareFields(place: string, released: Schema, today: Schema): string[] {
    const kept = Object.entries(released.properties ?? {}).flatMap(([name, field]) => {
      const heir = today.properties?.[name];
      return heir === undefined ? [`${place}.${name} is gone`] : compare(`${place}.${name}`, field, heir);
    });
    const [before, now] = [released.required ?? [], today.required ?? []];
    const promises =
      direction === 'input'
        ? now.filter((name) => !before.includes(name)).map((name) => `${place}.${name} is now required`)
        : before
            .filter((name) => !now.includes(name) && today.properties?.[name])
            .map((name) => `${place}.${name} may now be missing`);
    return [...kept, ...promises];
  }

  /** The site's schema has an `if` and a `then` for each resource type. */
  function compareConditions(place: string, released: Schema, today: Schema): string[] {
    return (released.allOf ?? []).flatMap((part) => {
      const name = `${place}(${part.if?.properties?.type?.const ?? 'allOf'})`;
      const heir = today.allOf?.find((each) => isDeepStrictEqual(each.if, part.if));
      return heir ? compare(name, part.then ?? part, heir.then ?? heir) : [`${name} is gone`];
    });
  }

  return [...new Set(compare(root, ...schemas))];
}
