import { parseDuration } from '@trueup/shared/duration';
import { OutputKeys, PolicyKeys, WaitKeys } from '../schema/site-schema.ts';
import type { Output, Policy, Target, Wait } from '../site/site.ts';
import { quote, suggest } from '../site/wording.ts';
import type { Entry, Node } from '../yaml/yaml-tree.ts';
import type { PatternReader } from './parse-inventory.ts';
import { parseResources, type ResourceContext } from './parse-resources.ts';
import { conditionsOf, templatedOf, varsOf } from './parse-templated.ts';
import { itemsOf, Section } from './section.ts';

export interface PolicyContext extends ResourceContext {
  patterns: PatternReader;
  /** Every policy's target, read ahead so that a wait can name a policy that comes later. */
  targets: ReadonlyMap<string, Target | undefined>;
}

/** Stands in for a target whose error has been reported. */
const noHosts: Target = { any: [], all: [], except: ['all'] };

export function parsePolicyTarget({ node }: Entry, patterns: PatternReader): Target | undefined {
  const target = node.kind === 'map' ? node.entries.get('target')?.node : undefined;
  return target && patterns.target(target);
}

function parseWait(node: Node, { problems, patterns, targets }: PolicyContext): Wait | undefined {
  const { place } = node;
  const section = node.kind === 'scalar' ? undefined : new Section({ place, node }, WaitKeys, '"waits_for"', problems);
  const policy = node.kind === 'scalar' ? node.text : section?.value('policy');
  if (policy === undefined) return undefined;
  if (!targets.has(policy)) {
    return problems.error(place, `There is no policy ${quote(policy)} to wait for.${suggest(policy, targets.keys())}`);
  }
  const hosts = section?.entries.get('hosts')?.node;
  return { policy, hosts: (hosts ? patterns.target(hosts) : targets.get(policy)) ?? noHosts, place };
}

function parseWaits(node: Node | undefined, context: PolicyContext): Wait[] {
  return itemsOf(node).flatMap((item) => parseWait(item, context) ?? []);
}

export function parsePolicy(name: string, entry: Entry, context: PolicyContext): Policy {
  const { problems } = context;
  const section = new Section(entry, PolicyKeys, `The policy ${quote(name)}`, problems);
  const confirmWithin = section.value('confirm_within');
  if (confirmWithin !== undefined && parseDuration(confirmWithin) === 0) {
    problems.error(section.placeOf('confirm_within'), 'No host can confirm in no time. Give "confirm_within" more.');
  }
  return {
    name,
    place: entry.place,
    target: context.targets.get(name) ?? noHosts,
    when: conditionsOf(section.entries.get('when'), 'when', problems),
    requires: conditionsOf(section.entries.get('requires'), 'requires', problems),
    waitsFor: parseWaits(section.node('waits_for'), context),
    enforce: section.value('enforce') ?? true,
    onRemove: section.value('on_remove') ?? 'keep',
    ...(confirmWithin === undefined ? {} : { confirmWithinMs: parseDuration(confirmWithin) }),
    vars: varsOf(section.map('vars'), problems),
    resources: parseResources(section.node('resources'), context),
  };
}

/** A map with `value` or `waits_for` is the long form. Anything else is the value itself. */
export function parseOutput(name: string, entry: Entry, context: PolicyContext): Output {
  const { place, node } = entry;
  const isLong = node.kind === 'map' && (node.entries.has('value') || node.entries.has('waits_for'));
  const section = isLong ? new Section(entry, OutputKeys, `The output ${quote(name)}`, context.problems) : undefined;
  const value = templatedOf(section?.node('value') ?? node, context.problems);
  return { name, place, value, waitsFor: parseWaits(section?.node('waits_for'), context) };
}
