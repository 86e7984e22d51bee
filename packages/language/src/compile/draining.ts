/** The hosts that are draining. Two with the same `key` are equal. */
export interface Draining {
  names: ReadonlySet<string>;
  key: string;
}

const none: readonly string[] = [];
const known = new WeakMap<readonly string[], Draining>();

/** The requests of a batch share one list, so it is read once for all of them. */
export function drainingAmong(names = none): Draining {
  const draining = known.get(names) ?? { names: new Set(names), key: names.join(' ') };
  known.set(names, draining);
  return draining;
}
