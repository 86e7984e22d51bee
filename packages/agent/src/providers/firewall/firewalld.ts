import type { FirewallSpec } from '@trueup/shared/resources/firewall';
import { mapPaced } from '../../host/paced.ts';
import { type Applied, Failure, type ProviderContext } from '../provider.ts';
import { asFailure } from '../system/failing-alone.ts';
import { putTexts, readText } from '../system/whole-files.ts';
import { coveredBy, type Entry, entriesOf, keyOf } from './firewalld-entries.ts';
import { Configuration } from './firewalld-zones.ts';
import { type FirewallBackEnd, type FirewallResource, type ObservedRule, ruleChange } from './rule.ts';

/** firewalld's entries have no names. This tells which label wants which, and which ones were there before. */
interface Ledger {
  rules: Map<string, { spec: FirewallSpec; entries: Entry[] }>;
  /** Those that Trueup added, and so may remove once no rule wants them. */
  added: Entry[];
}

const ledgerPath = ({ stateDir }: ProviderContext): string => `${stateDir}/firewall/firewalld.json`;

async function readLedger(context: ProviderContext): Promise<Ledger> {
  const { rules = [], added = [] } = JSON.parse((await readText(context, ledgerPath(context))) ?? '{}');
  return { rules: new Map(rules), added };
}

function writeLedger({ rules, added }: Ledger, context: ProviderContext): Promise<void> {
  const distinct = [...new Map(added.map((entry) => [keyOf(entry), entry])).values()];
  return putTexts(context, { [ledgerPath(context)]: JSON.stringify({ rules: [...rules], added: distinct }) });
}

const wantedIn = (rules: Ledger['rules']): Entry[] => [...rules.values()].flatMap(({ entries }) => entries);

function without(entries: Entry[], others: Entry[]): Entry[] {
  const keys = new Set(others.map(keyOf));
  return entries.filter((entry) => !keys.has(keyOf(entry)));
}

/** An absent rule that names its traffic also takes away entries that were there before, such as a zone's `ssh`. */
async function namedBy(spec: FirewallSpec, runtime: Configuration): Promise<Entry[]> {
  if (spec.state === 'absent' && !spec.ports && !spec.from) return [];
  return entriesOf(spec, spec.zone ?? (await runtime.defaultZone()));
}

const configurations = (context: ProviderContext): [Configuration, Configuration] => [
  new Configuration('runtime', context),
  new Configuration('permanent', context),
];

async function observe(resources: FirewallResource[], context: ProviderContext): Promise<(ObservedRule | Failure)[]> {
  const { rules } = await readLedger(context);
  const wanted = new Set(wantedIn(rules).map(keyOf));
  const both = configurations(context);
  const observeOne = async ({ name, spec }: FirewallResource): Promise<ObservedRule> => {
    const held = rules.get(name)?.spec;
    const changes: string[] = [];
    const isAbsent = spec.state === 'absent';
    const entries = (await namedBy(spec, both[0])).filter((entry) => !isAbsent || !wanted.has(keyOf(entry)));
    for (const each of both) {
      const wrong = await each.filter(entries, isAbsent);
      changes.push(...wrong.map((entry) => `${isAbsent ? '-' : '+'} ${keyOf(entry)} (${each.name})`));
    }
    const changed = ruleChange(spec, held);
    return { backEnd: 'firewalld', held, changes: changed.length > 0 ? changed : changes };
  };
  return mapPaced(resources, observeOne, asFailure);
}

/** Returns what firewall-cmd complained of. */
async function reconcile(
  configuration: Configuration,
  missing: Entry[],
  unwanted: Entry[],
  wanted: Entry[],
): Promise<string[]> {
  const surplus = await configuration.filter(unwanted, true);
  // Adding comes first, so that a changed rule leaves no gap. Removing a range also cuts those that overlap it.
  const cut = surplus.some(({ kind }) => kind === 'port') ? wanted.filter(({ kind }) => kind === 'port') : [];
  return [
    ...(await configuration.change('add', missing)),
    ...(await configuration.change('remove', surplus)),
    ...(await configuration.change('add', await configuration.filter(cut, false))),
  ];
}

async function apply(resources: FirewallResource[], context: ProviderContext): Promise<(Applied | Failure)[]> {
  const ledger = await readLedger(context);
  const [runtime, permanent] = configurations(context);
  const named = await mapPaced(resources, ({ spec }) => namedBy(spec, runtime), asFailure);
  const rules = new Map(ledger.rules);
  const toAdd: Entry[] = [];
  const toRemove: Entry[] = [];
  for (const [index, { name, spec }] of resources.entries()) {
    const entries = named[index];
    if (!Array.isArray(entries)) continue;
    if (spec.state === 'absent') rules.delete(name);
    else rules.set(name, { spec, entries });
    for (const entry of entries) (spec.state === 'absent' ? toRemove : toAdd).push(entry);
  }
  const wanted = wantedIn(rules);
  const added = [...ledger.added, ...(await permanent.filter(toAdd, false)), ...coveredBy(ledger.added, toAdd)];
  const unwanted = without([...added, ...toRemove], wanted);

  // Noted before they exist, so that a crash leaves none behind that no one owns.
  await writeLedger({ rules: ledger.rules, added }, context);
  const complaints = new Set<string>();
  for (const each of [runtime, permanent]) {
    for (const line of await reconcile(each, await each.filter(toAdd, false), unwanted, wanted)) complaints.add(line);
  }
  await writeLedger({ rules, added: without(added, unwanted) }, context);

  const outcomeOf = async (entries: Entry[] | Failure, isAbsent: boolean): Promise<Applied | Failure> => {
    if (entries instanceof Failure) return entries;
    const [refused] = isAbsent || complaints.size === 0 ? [] : await runtime.filter(entries, false);
    return refused ? new Failure(`firewalld refused ${keyOf(refused)}:\n${[...complaints].join('\n')}`) : {};
  };
  return mapPaced(
    [...named.entries()],
    ([index, entries]) => outcomeOf(entries, resources[index]?.spec.state === 'absent'),
    asFailure,
  );
}

export const firewalld: FirewallBackEnd = { observe, apply };
