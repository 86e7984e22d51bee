// When a policy renders differently in two views of the fleet, this finds the hosts, and their labels and facts, that
// make the difference. It renders the policy with some of the changes and without others, and halves what it is unsure of.
import { isDeepStrictEqual } from 'node:util';
import { isJsonObject, type Json, type JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { type Cause, type CausesRequest, type LayerEntry, outcomeOf, type View, type ViewedHost } from './compiler.ts';
import type { Fleet } from './fleet.ts';
import type { LoadedSite } from './loaded-site.ts';

const trialLayer = 'trial';

/** Renders the one policy, for as long as the budget lasts. */
class Trials {
  private left: number;

  constructor(
    private readonly site: LoadedSite,
    private readonly fleet: Fleet,
    private readonly request: CausesRequest,
    fleetSize: number,
  ) {
    this.left = Math.min(limits.causeRenders, Math.ceil(limits.causeHostsRendered / fleetSize));
  }

  render(view: View, entries: LayerEntry[] = []): { outcome: string; compiles: boolean } {
    const { policy, views } = this.request;
    const byPolicy = new Map(views?.byPolicy).set(policy, [trialLayer, ...view]);
    this.left--;
    this.fleet.updateLayer(trialLayer, entries, []);
    try {
      const [compiled] = this.site.compile({ ...this.request, only: [policy], views: { ...views, byPolicy } });
      return { outcome: outcomeOf(compiled), compiles: compiled?.outcome !== 'error' };
    } finally {
      this.fleet.updateLayer(
        trialLayer,
        [],
        entries.map(([name]) => name),
      );
    }
  }

  /** The items that `isHarmless` can't be shown to hold for. It is asked about all that it held for, and some more. */
  sift<Item>(items: Item[], isHarmless: (items: Item[]) => boolean): { items: Item[]; isExact: boolean } {
    let harmless: Item[] = [];
    const found = { items: [] as Item[], isExact: true };
    const groups = items.length > 0 ? [items] : [];
    // The largest groups go first, so that a budget that runs out has cleared as much as it could.
    for (const group of groups) {
      const half = Math.ceil(group.length / 2);
      if (this.left <= 0) found.isExact = false;
      if (found.isExact && isHarmless([...harmless, ...group])) harmless = [...harmless, ...group];
      else if (found.isExact && group.length > 1) groups.push(group.slice(0, half), group.slice(half));
      else found.items = [...found.items, ...group];
    }
    return found;
  }
}

type Path = string[];

/** Where two values differ. Maps are entered, and a list counts as one value. */
function differences(before: Json | undefined, after: Json | undefined, path: Path): Path[] {
  if (isDeepStrictEqual(before, after)) return [];
  const from = before ?? {};
  if (!isJsonObject(after) || !isJsonObject(from)) return [path];
  const keys = [...new Set([...Object.keys(after), ...Object.keys(from)])];
  return keys.length === 0 ? [path] : keys.flatMap((key) => differences(at(from, key), at(after, key), [...path, key]));
}

const at = (value: Json | undefined, key: string): Json | undefined =>
  isJsonObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;

/** `after`, but as `before` has it at these paths. */
function undone(after: JsonObject, before: Json | undefined, paths: Path[]): JsonObject {
  const entries = new Map(Object.entries(after));
  for (const key of new Set(paths.map(([first = '']) => first))) {
    const below = paths.filter(([first]) => first === key).map((path) => path.slice(1));
    const [now, earlier] = [entries.get(key), at(before, key)];
    const value = isJsonObject(now) && below.every(({ length }) => length > 0) ? undone(now, earlier, below) : earlier;
    if (value === undefined) entries.delete(key);
    else entries.set(key, value);
  }
  return Object.fromEntries(entries);
}

function withPathsUndone(after: ViewedHost, before: ViewedHost | undefined, paths: Path[]): ViewedHost {
  const { labels = {}, facts = {} } = undone(partsOf(after), partsOf(before), paths);
  return { name: after.name, labels, facts } as ViewedHost;
}

const partsOf = (host: ViewedHost | undefined): JsonObject => ({
  labels: host?.labels ?? {},
  facts: host?.facts ?? {},
});

/** In name order. With all other changes of the bad view made to the good one, the policy renders as well as before. */
export function findCauses(site: LoadedSite, fleet: Fleet, request: CausesRequest): Cause[] {
  const [before, after] = [fleet.hostsIn(request.good, site.namespace), fleet.hostsIn(request.bad, site.namespace)];
  const names = [...new Set([...before.keys(), ...after.keys()])].sort();
  const changed = names.filter((name) => !isDeepStrictEqual(before.get(name), after.get(name)));
  const trials = new Trials(site, fleet, request, names.length);
  const [good, bad] = [trials.render(request.good), trials.render(request.bad)];

  // Of a body that doesn't compile, it can be told which changes break it. Of any other, only which ones shape it.
  const breaksCompiling = good.compiles && !bad.compiles;
  const suspects = trials.sift(changed, (some) => {
    const entries = some.map((name): LayerEntry => [name, after.get(name) ?? null]);
    const { compiles, outcome } = trials.render(request.good, entries);
    return breaksCompiling ? compiles : outcome === good.outcome;
  });

  return suspects.items.sort().map((host, index): Cause => {
    const [was, is] = [before.get(host), after.get(host)];
    if (!is) return { host, change: 'left', paths: [] };
    const change = was ? 'changed' : 'joined';
    if (index >= limits.namedCauses) return { host, change, paths: [] };
    const paths = trials.sift(
      differences(partsOf(was), partsOf(is), []),
      (some) => trials.render(request.bad, [[host, withPathsUndone(is, was, some)]]).outcome === bad.outcome,
    );
    return { host, change, paths: paths.isExact ? paths.items.map((path) => path.join('.')).sort() : [] };
  });
}
