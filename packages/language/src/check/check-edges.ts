import { append, groupByEach } from '@trueup/shared/group-by';
import { canonicalJson } from '@trueup/shared/json';
import { fieldIn } from '@trueup/shared/resources/resource-type';
import { normaliseName } from '../schema/check-resource.ts';
import { normaliseReference } from '../schema/references.ts';
import { describeOrderCycle, describeStepOrder, findOrderCycle } from '../site/order-cycle.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { ResourceDeclaration, Site, Task, Templated } from '../site/site.ts';
import type { Place } from '../site/site-files.ts';
import { withMembers } from '../site/with-members.ts';
import { nearestName, printable, quote } from '../site/wording.ts';

/** What is known of a resource's id, tags and edges before it is rendered. */
interface Outline {
  declaration: ResourceDeclaration;
  id: string | undefined;
  /** Its id and its tags. */
  names: string[];
  /** How the ids and tags start that only rendering will tell. */
  prefixes: string[];
  after: Reference[];
  notify: Reference[];
}

interface Reference {
  name: string;
  place: Place;
}

function partsOf(templated: Templated | undefined): Templated[] {
  if (templated === undefined) return [];
  return templated.kind === 'list' ? templated.items : [templated];
}

function literalsOf(templated: Templated | undefined): Reference[] {
  return partsOf(templated).flatMap((part) =>
    part.kind === 'literal' ? [part.value].flat().map((name) => ({ name: String(name), place: part.place })) : [],
  );
}

function prefixOf(templated: Templated): string {
  return templated.kind === 'template' ? (templated.source.split(/\{[{%#]/, 1)[0] ?? '').trimEnd() : '';
}

function idOf({ type, name, checked }: ResourceDeclaration, { types }: Site): string | undefined {
  if (checked) return checked.id;
  const definition = types.get(type);
  if (name.kind !== 'literal' || definition?.identity) return undefined;
  return `${type}:${(definition && normaliseName(definition, name.value)) ?? name.value}`;
}

export function outlineOf(declaration: ResourceDeclaration, site: Site): Outline {
  const { type, name, tag, fields } = declaration;
  const definition = site.types.get(type);
  const id = idOf(declaration, site);
  const prefixes = partsOf(tag).flatMap((part) => (part.kind === 'literal' ? [] : [prefixOf(part)]));
  // Normalising may shorten a path, and a type with its own identity may spell a name anew.
  const isSpeltAsIs = !definition?.identity && !/\/[/.]/.test(prefixOf(name));
  if (id === undefined) prefixes.push(`${type}:${isSpeltAsIs ? prefixOf(name).replace(/\/$/, '') : ''}`);
  if (definition?.entries && fieldIn(fields, definition.sourceField)) {
    const path = id?.slice(type.length + 1) ?? '';
    prefixes.push(...definition.entries.types.map((each) => `${each}:${path}`));
  }
  const references = (edges: Templated | undefined): Reference[] =>
    literalsOf(edges).map((each) => ({ ...each, name: normaliseReference(each.name, site.types) }));
  const names = [...(id === undefined ? [] : [id]), ...literalsOf(tag).map((each) => each.name)];
  const [after, notify] = [references(declaration.after), references(declaration.notify)];
  return { declaration, id, names, prefixes, after, notify };
}

const hasNoEdges = ({ after, notify }: Outline): boolean => after.length + notify.length === 0;

/** The references of `outlines` may reach any of `known`. */
function checkReferences(outlines: Outline[], known: Outline[], site: Site, problems: ProblemList): void {
  if (outlines.every(hasNoEdges)) return;
  const byName = groupByEach(known, ({ names }) => names);
  const byPrefix = groupByEach(known, ({ prefixes }) => prefixes);
  const lengths = [...new Set([...byPrefix.keys()].map(({ length }) => length))];
  const takesNotice = ({ declaration: { type } }: Outline): boolean =>
    type === 'module' || site.types.get(type)?.notifiable === true;
  const notifiable = new Map<Outline[], boolean>();
  const anyTakesNotice = (set: Outline[]): boolean => {
    if (!notifiable.has(set)) notifiable.set(set, set.some(takesNotice));
    return notifiable.get(set) === true;
  };
  function check({ name, place }: Reference, key: 'after' | 'notify'): void {
    const possible = lengths.map((length) => byPrefix.get(name.slice(0, length)));
    const reached = [byName.get(name), ...possible].filter((set) => set !== undefined);
    if (reached.length === 0) {
      const ofAnyType = [...site.types.keys(), 'module'].map((type) => `${type}:${name}`).find((id) => byName.has(id));
      const meant = ofAnyType ?? nearestName(name, byName.keys());
      const fix = meant === undefined ? 'An id is written type:name.' : `Did you mean ${quote(meant)}?`;
      problems.error(place, `"${key}" names ${quote(name)}, but no resource has that id or tag. ${fix}`);
    } else if (key === 'notify' && !reached.some(anyTakesNotice)) {
      const fix = 'Notify a service, an exec or a module, or order them with "after".';
      problems.error(place, `A notification means nothing to ${quote(name)}. ${fix}`);
    }
  }
  for (const outline of outlines) {
    for (const key of ['after', 'notify'] as const) for (const reference of outline[key]) check(reference, key);
  }
}

function checkDuplicates(outlines: Outline[], problems: ProblemList): void {
  for (const [id, [first, ...others]] of groupByEach(outlines, (each) => (each.id === undefined ? [] : [each.id]))) {
    for (const { declaration } of others) {
      if (first) problems.definedTwice(printable(id), first.declaration.place, declaration.place);
    }
  }
}

function checkOrder(outlines: Outline[], problems: ProblemList): void {
  if (outlines.every(hasNoEdges)) return;
  const namesOf = (references: Reference[]): string[] => references.map(({ name }) => name);
  const cycle = findOrderCycle(
    outlines.map((each) => ({ ...each, after: namesOf(each.after), notify: namesOf(each.notify) })),
  );
  const ids = cycle.map(({ id, declaration }) => id ?? `${declaration.type}:…`);
  if (cycle[0]) problems.error(cycle[0].declaration.place, describeOrderCycle(ids));
}

/** A step reaches only the steps of its own task, and those run in the order in which they are written. */
export function checkStepEdges({ resources }: Task, site: Site, problems: ProblemList): void {
  const steps = resources.map((step) => withMembers([step], site.modules).map((each) => outlineOf(each, site)));
  const own = steps.flatMap((outlines) => outlines.slice(0, 1));
  checkReferences(own, steps.flat(), site, problems);
  const has = (among: Outline[][], name: string): boolean =>
    among.flat().some(({ names, prefixes }) => names.includes(name) || prefixes.some((each) => name.startsWith(each)));
  for (const [index, outline] of own.entries()) {
    for (const key of ['after', 'notify'] as const) {
      for (const { name, place } of outline[key]) {
        const reachable = key === 'after' ? steps.slice(0, index) : steps.slice(index + 1);
        if (!has(reachable, name) && has(steps, name)) problems.error(place, describeStepOrder(key, name));
      }
    }
  }
}

/** Checks ids, `after` and `notify` as far as they hold on every host. The rest shows when a host is compiled. */
export function checkEdges(site: Site, problems: ProblemList): void {
  const [inPolicies, inModules]: [Outline[][], Outline[][]] = [[], []];
  /** Lists of resources that always meet on a host. */
  const together = new Map<string, Outline[][]>();
  for (const owner of [...site.policies.values(), ...site.modules.values()]) {
    const outlines = owner.resources.map((declaration) => outlineOf(declaration, site));
    const certain = outlines.filter(({ declaration }) => declaration.when.length === 0 && !declaration.forEach);
    const hosts = 'target' in owner ? [owner.target, owner.when.map(({ source }) => source)] : owner.name;
    ('target' in owner ? inPolicies : inModules).push(outlines);
    append(together, canonicalJson(hosts), certain);
    checkDuplicates(certain, problems);
  }
  const enforced = [...inPolicies, ...inModules].flat();
  const steps = [...site.tasks.values()].flatMap(({ resources }) => resources.map((each) => outlineOf(each, site)));
  checkReferences(inPolicies.flat(), enforced, site, problems);
  checkReferences(inModules.flat(), [...enforced, ...steps], site, problems);
  for (const lists of together.values()) checkOrder(lists.flat(), problems);
}
