import type { Drain } from '@trueup/shared/api/drains';
import { drainOf } from '../model/drain.ts';
import type { Reads } from '../store/store.ts';

/**
 * Where the latest change of each host's `draining` stands. A name that no host has is left out. It only reads what
 * judge-drains.ts has stored, so it is cheap, also inside a write. Each change to it comes with the hints `drains` and `work`.
 */
export async function readDrains(store: Reads<'hosts'>, names: readonly string[]): Promise<Map<string, Drain>> {
  const hosts = [...(await store.hosts.heads(names)).values()];
  return new Map(hosts.map(({ name, drain }) => [name, drainOf(name, drain)]));
}
