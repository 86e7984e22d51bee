import type { Json } from '@trueup/shared/json';
import type { Static, TObject } from 'typebox';
import { Conformer, type Schema } from '../schema/conform.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Place } from '../site/site-files.ts';
import { describeValue, quote, suggest } from '../site/wording.ts';
import { type Entry, isEmpty, jsonOf, type Node } from '../yaml/yaml-tree.ts';

/** The entries of a map. Nothing at all counts as an empty map. */
export function entriesOf(node: Node | undefined, subject: string, problems: ProblemList): Map<string, Entry> {
  if (node?.kind === 'map') return node.entries;
  if (node && node.kind !== 'broken' && !isEmpty(node)) {
    problems.error(node.place, `${subject} must be a map of "key: value" lines, not ${describeValue(jsonOf(node))}.`);
  }
  return new Map();
}

/** One value counts as a list of one. */
export function itemsOf(node: Node | undefined): Node[] {
  if (node === undefined || isEmpty(node)) return [];
  return node.kind === 'list' ? node.items : [node];
}

function placeWithin(node: Node, [step, ...rest]: string[]): Place {
  if (step === undefined) return node.place;
  const inner = node.kind === 'list' ? node.items[Number(step)] : node.kind === 'map' && node.entries.get(step)?.node;
  return inner ? placeWithin(inner, rest) : node.place;
}

/** A node's value in the form that a schema asks for, or nothing after an error. */
export function conformNode(
  { node, key, subject }: { node: Node; key: string; subject: string },
  schema: Schema,
  problems: ProblemList,
): Json | undefined {
  if (node.kind === 'broken') return undefined;
  const conformer = new Conformer();
  const value = conformer.value(schema, jsonOf(node, schema.type !== undefined), [key]);
  for (const { path, sentence } of conformer.faults) {
    problems.error(placeWithin(node, path.slice(1)), `${subject} ${sentence}`);
  }
  return conformer.faults.length === 0 ? value : undefined;
}

export function isValidName(name: string, place: Place, schema: Schema, problems: ProblemList): boolean {
  const conformer = new Conformer();
  conformer.value(schema, name, []);
  if (conformer.faults.length === 0) return true;
  problems.error(place, `${quote(name)} can't be a name here. Use ${schema['x-expected']}.`);
  return false;
}

/** A map with known keys, such as one policy. Making it reports the keys that are unknown or missing. */
export class Section<Keys extends TObject> {
  readonly place: Place;
  readonly entries: Map<string, Entry>;

  constructor(
    { place, node }: Entry,
    private readonly keys: Keys,
    readonly subject: string,
    readonly problems: ProblemList,
    /** Whether a key that `keys` lacks is somebody else's to check. */
    isForeign: (key: string) => boolean = () => false,
  ) {
    this.place = place;
    this.entries = entriesOf(node, subject, problems);
    for (const [key, entry] of this.entries) {
      if (Object.hasOwn(keys.properties, key) || isForeign(key)) continue;
      problems.error(entry.place, `${subject} has no key ${quote(key)}.${suggest(key, Object.keys(keys.properties))}`);
    }
    if (node.kind !== 'map' && !isEmpty(node)) return;
    for (const key of (keys as Schema).required ?? []) {
      if (this.node(key) === undefined) problems.error(this.placeOf(key), `${subject} needs ${quote(key)}.`);
    }
  }

  /** A key with no value counts as left out. */
  node(key: string & keyof Keys['properties']): Node | undefined {
    const node = this.entries.get(key)?.node;
    return node && !isEmpty(node) ? node : undefined;
  }

  placeOf(key: string): Place {
    return this.entries.get(key)?.place ?? this.place;
  }

  value<Key extends string & keyof Keys['properties']>(key: Key): Static<Keys['properties'][Key]> | undefined {
    const node = this.node(key);
    const schema = this.keys.properties[key] as Schema;
    const value = node && conformNode({ node, key, subject: this.subject }, schema, this.problems);
    return value as Static<Keys['properties'][Key]> | undefined;
  }

  map(key: string & keyof Keys['properties']): Map<string, Entry> {
    return entriesOf(this.node(key), `${this.subject}'s ${quote(key)}`, this.problems);
  }
}
