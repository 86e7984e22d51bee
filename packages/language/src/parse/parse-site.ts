// Parsing turns a site's files into a `Site`. `load-files.ts` decodes them and reads their YAML into trees that keep each
// value's place. This file gathers the groups, hosts, policies and the rest from all files, and hands each to the
// `parse-*.ts` for its kind. Those read their keys through a `Section`, which checks them against `site-schema.ts`.
// A fault goes to the `ProblemList` and parsing goes on, so that one run shows every error.
import { compareText } from '@trueup/shared/json';
import { builtInTypes } from '@trueup/shared/resources/built-in';
import type { Schema } from '../schema/conform.ts';
import { hostName, SiteKeys, thingName } from '../schema/site-schema.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Site } from '../site/site.ts';
import type { SourceFile } from '../site/site-files.ts';
import { quote } from '../site/wording.ts';
import type { Entry, Node } from '../yaml/yaml-tree.ts';
import { loadFiles } from './load-files.ts';
import { dataOf, joinData } from './parse-data.ts';
import { PatternReader, parseGroup, parseHost } from './parse-inventory.ts';
import { parseModule } from './parse-modules.ts';
import { parseOutput, parsePolicy, parsePolicyTarget } from './parse-policies.ts';
import { parseProvider } from './parse-providers.ts';
import { parseRollout } from './parse-rollout.ts';
import { parseTask } from './parse-tasks.ts';
import { entriesOf, isValidName, Section } from './section.ts';

export interface ParsedSite {
  site: Site;
  /** Every target that the site writes, with its place. */
  targets: PatternReader['targets'];
  /** False if a file couldn't be read. What it defines is then missing, so references to it would look wrong. */
  isWhole: boolean;
}

type Document = Section<typeof SiteKeys>;

const nouns = {
  groups: 'group',
  hosts: 'host',
  policies: 'policy',
  modules: 'module',
  tasks: 'task',
  outputs: 'output',
  providers: 'provider',
} as const;

/** The things of one kind from every file, in name order. */
function collect(documents: Document[], kind: keyof typeof nouns, problems: ProblemList): Map<string, Entry> {
  const things = new Map<string, Entry>();
  const nameSchema: Schema = kind === 'hosts' ? hostName : thingName;
  for (const document of documents) {
    for (const [name, entry] of entriesOf(document.node(kind), quote(kind), problems)) {
      const earlier = things.get(name);
      if (earlier) problems.definedTwice(`The ${nouns[kind]} ${quote(name)}`, earlier.place, entry.place);
      else if (isValidName(name, entry.place, nameSchema, problems)) things.set(name, entry);
    }
  }
  return new Map([...things].sort(([a], [b]) => compareText(a, b)));
}

function mapValues<From, To>(
  map: ReadonlyMap<string, From>,
  convert: (name: string, value: From) => To,
): Map<string, To> {
  return new Map([...map].map(([name, value]) => [name, convert(name, value)]));
}

function documentOf(node: Node, problems: ProblemList): Document {
  return new Section({ place: node.place, node }, SiteKeys, 'A site', problems, (key) => key.startsWith('x-'));
}

/** Several files may give the key, so that each is guarded when it is applied alone. They must agree. */
function parseNamespace(documents: Document[], problems: ProblemList): Site['namespace'] {
  let first: Site['namespace'];
  for (const document of documents.filter(({ entries }) => entries.has('namespace'))) {
    const [name, place] = [document.value('namespace'), document.placeOf('namespace')];
    if (document.node('namespace') === undefined) {
      problems.warn(place, '"namespace" has no value, so it refuses no namespace. Name one, or remove the key.');
    }
    if (name === undefined) continue;
    first ??= { name, place };
    if (name !== first.name) problems.definedTwice('"namespace"', first.place, place);
  }
  return first;
}

function siteWideParts(
  documents: Document[],
  problems: ProblemList,
  patterns: PatternReader,
): Pick<Site, 'namespace' | 'data' | 'rollout'> {
  const namespace = parseNamespace(documents, problems);
  const parts = documents.flatMap((document) => dataOf(document.node('data'), problems).data ?? []);
  const data = joinData(parts, problems);
  const [rollout, ...others] = documents.flatMap((each) => (each.node('rollout') && each.entries.get('rollout')) ?? []);
  for (const other of others) problems.definedTwice('"rollout"', rollout?.place ?? other.place, other.place);
  return {
    ...(namespace ? { namespace } : {}),
    ...(data ? { data } : {}),
    ...(rollout ? { rollout: parseRollout(rollout, problems, patterns) } : {}),
  };
}

export function parseSite(sources: readonly SourceFile[], level: number, problems: ProblemList): ParsedSite {
  const { documents: nodes, files, templates, isWhole } = loadFiles(sources, problems);
  const documents = nodes.map((node) => documentOf(node, problems));
  const named = (kind: keyof typeof nouns): Map<string, Entry> => collect(documents, kind, problems);

  const custom = mapValues(named('providers'), (name, entry) => parseProvider(name, entry, { problems, files }));
  const types = new Map([...builtInTypes, ...mapValues(custom, (_name, { type }) => type)]);
  const patterns = new PatternReader(problems);
  const [groupNames, policies] = [named('groups'), named('policies')];
  const targets = mapValues(policies, (_name, entry) => parsePolicyTarget(entry, patterns));
  const context = { problems, types, patterns, targets, groupNames };
  const modules = mapValues(named('modules'), (name, entry) => parseModule(name, entry, context));
  const site: Site = {
    level,
    ...siteWideParts(documents, problems, patterns),
    groups: mapValues(groupNames, (name, entry) => parseGroup(name, entry, context)),
    hosts: mapValues(named('hosts'), (name, entry) => parseHost(name, entry, problems)),
    policies: mapValues(policies, (name, entry) => parsePolicy(name, entry, context)),
    modules,
    tasks: mapValues(named('tasks'), (name, entry) => parseTask(name, entry, { ...context, modules })),
    outputs: mapValues(named('outputs'), (name, entry) => parseOutput(name, entry, context)),
    providers: mapValues(custom, (_name, { provider }) => provider),
    types,
    files,
    templates,
  };
  if (isWhole && documents.every(({ entries }) => entries.size === 0)) {
    const place = documents[0]?.place ?? { file: '.', line: 1, column: 1 };
    problems.warn(place, 'The site is empty. Applying it takes every policy off the fleet.');
  }
  return { site, targets: patterns.targets, isWhole };
}
