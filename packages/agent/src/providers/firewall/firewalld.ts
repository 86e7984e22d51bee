import { TrueupError } from '@trueup/shared/errors';
import { putTexts, readText } from '../../host/files/whole-files.ts';
import { mapPaced } from '../../host/paced.ts';
import { asFailure, BatchSteps } from '../common/batch.ts';
import type { Applied, Failure, ProviderContext } from '../provider.ts';
import { coveredBy, type Entry, entriesOf, keyOf, outside, within } from './firewalld-entries.ts';
import { Configuration } from './firewalld-zones.ts';
import { type FirewallBackEnd, type FirewallResource, type ObservedRule, type RuleSpec, ruleChange } from './rule.ts';

/** firewalld's entries have no names. This tells which label wants which, and which ones were there before. */
interface Ledger {
  rules: Map<string, { spec: RuleSpec; entries: Entry[] }>;
  /** Those that Trueup added, and so may remove once no rule wants them. */
  added: Entry[];
  /** Ports that were open before Trueup added a range around them. firewalld merges the two, and removes both. */
  earlier: Entry[];
}

const ledgerPath = ({ stateDir }: ProviderContext): string => `${stateDir}/firewall/firewalld.json`;

async function readLedger(context: ProviderContext): Promise<Ledger> {
  const { rules = [], added = [], earlier = [] } = JSON.parse((await readText(context, ledgerPath(context))) ?? '{}');
  return { rules: new Map(rules), added, earlier };
}

function writeLedger({ rules, added, earlier }: Ledger, context: ProviderContext): Promise<void> {
  const distinct = [...new Map(added.map((entry) => [keyOf(entry), entry])).values()];
  return putTexts(context, { [ledgerPath(context)]: JSON.stringify({ rules: [...rules], added: distinct, earlier }) });
}

const wantedIn = (rules: Ledger['rules']): Entry[] => [...rules.values()].flatMap(({ entries }) => entries);

function without(entries: Entry[], others: Entry[]): Entry[] {
  const keys = new Set(others.map(keyOf));
  return entries.filter((entry) => !keys.has(keyOf(entry)));
}

/** An absent rule that names its traffic also takes away entries that were there before, such as a zone's `ssh`. */
async function namedBy(spec: RuleSpec, runtime: Configuration): Promise<Entry[]> {
  if (spec.state === 'absent' && !spec.ports && !spec.from) return [];
  const entries = entriesOf(spec, spec.zone ?? (await runtime.defaultZone()));
  return entries.filter((entry) => spec.only?.includes(keyOf(entry)) ?? true);
}

const configurations = (context: ProviderContext): [Configuration, Configuration] => [
  new Configuration('runtime', context),
  new Configuration('permanent', context),
];

async function observe(resources: FirewallResource[], context: ProviderContext): Promise<(ObservedRule | Failure)[]> {
  const { rules, added } = await readLedger(context);
  const ours = new Set(added.map(keyOf));
  const batch = new Map(resources.map(({ name, spec }) => [name, spec]));
  const stays = ([name, { spec }]: [string, { spec: RuleSpec }]): boolean =>
    ruleChange(batch.get(name) ?? spec, spec).length === 0;
  const wanted = new Set(wantedIn(new Map([...rules].filter(stays))).map(keyOf));
  const both = configurations(context);
  const observeOne = async ({ name, spec }: FirewallResource): Promise<ObservedRule> => {
    const current = rules.get(name)?.spec;
    const isAbsent = spec.state === 'absent';
    const named = await namedBy(spec, both[0]);
    const coming = isAbsent ? [] : named;
    const changes = ruleChange(spec, current);
    const isReworded = changes.length > 0;
    const former = without(rules.get(name)?.entries ?? [], named).filter((entry) => ours.has(keyOf(entry)));
    const unwanted = [...(isAbsent ? named : []), ...former].filter((entry) => !wanted.has(keyOf(entry)));
    const toRemove = new Set<string>();
    const lines: string[] = [];
    for (const each of both) {
      const [missing, surplus] = [await each.filter(coming, false), await each.filter(unwanted, true)];
      if (!isReworded) changes.push(...missing.map((entry) => `+ ${keyOf(entry)} (${each.name})`));
      for (const entry of surplus) toRemove.add(keyOf(entry));
      lines.push(...surplus.map((entry) => `- ${keyOf(entry)} (${each.name})`));
    }
    if (isAbsent || changes.length > 0) changes.push(...lines);
    const removes = [...toRemove].filter((key) => !ours.has(key));
    return { backEnd: 'firewalld', current, changes, toRemove: [...toRemove], removes };
  };
  return mapPaced(resources, observeOne, asFailure);
}

async function addEntries(configuration: Configuration, entries: Entry[]): Promise<string[]> {
  return configuration.change('add', await configuration.filter(entries, false));
}

async function removeEntries(configuration: Configuration, unwanted: Entry[], wanted: Entry[]): Promise<void> {
  const isPort = ({ kind }: Entry): boolean => kind === 'port';
  const surplus = await configuration.filter(unwanted, true);
  const complaints = await configuration.change('remove', surplus);
  // Removing a range also cuts those that overlap it.
  if (unwanted.some(isPort)) await addEntries(configuration, wanted.filter(isPort));
  const [left] = complaints.length > 0 ? await configuration.filter(surplus, true) : [];
  if (left) throw new TrueupError('firewalld-refused', `firewalld kept ${keyOf(left)}:\n${complaints.join('\n')}`);
}

/** Adding comes first, so that a changed rule leaves no gap, and one that is refused leaves the old one in force. */
async function apply(resources: FirewallResource[], context: ProviderContext): Promise<(Applied | Failure)[]> {
  const { rules, added: addedBefore, earlier: earlierBefore } = await readLedger(context);
  const both = configurations(context);
  const [runtime, permanent] = both;
  const steps = new BatchSteps(resources.map(({ name, spec }) => ({ name, spec, entries: [] as Entry[] })));
  const isPresent = ({ spec }: { spec: RuleSpec }): boolean => spec.state !== 'absent';
  for (const job of steps.items) job.entries = await namedBy(job.spec, runtime);

  const toAdd = steps.remaining(isPresent).flatMap(({ entries }) => entries);
  const added = [...addedBefore, ...(await permanent.filter(toAdd, false)), ...coveredBy(addedBefore, toAdd)];
  const open = await permanent.portsOf(toAdd.map(({ zone }) => zone));
  const foundOpen = within(outside(open, addedBefore), added);
  // Noted before they exist, so that a crash leaves none behind that no one owns.
  await writeLedger({ rules, added, earlier: [...earlierBefore, ...foundOpen] }, context);
  for (const configuration of both) {
    const complaints = (await addEntries(configuration, toAdd)).join('\n');
    await steps.each(isPresent, async ({ entries }) => {
      const [refused] = complaints === '' ? [] : await configuration.filter(entries, false);
      if (refused) throw new TrueupError('firewalld-refused', `firewalld refused ${keyOf(refused)}:\n${complaints}`);
    });
  }

  for (const { name, spec, entries } of steps.remaining()) {
    if (isPresent({ spec })) rules.set(name, { spec, entries });
    else rules.delete(name);
  }
  const wanted = wantedIn(rules);
  const toRemove = steps.remaining((job) => !isPresent(job)).flatMap(({ entries }) => entries);
  const unwanted = without([...added, ...toRemove], wanted);
  // An absent rule that names ports closes them, whoever opened them.
  const earlier = outside([...earlierBefore, ...foundOpen], toRemove);
  const staying = [...wanted, ...within(earlier, unwanted)];
  for (const configuration of both) await removeEntries(configuration, unwanted, staying);
  const stillAdded = without(added, unwanted);
  await writeLedger({ rules, added: stillAdded, earlier: within(earlier, stillAdded) }, context);
  return steps.results();
}

export const firewalld: FirewallBackEnd = { observe, apply };
