import type { Compiler, FleetHost } from '@trueup/language/compile/compiler';
import pLimit from 'p-limit';
import { isMember } from '../model/host.ts';
import { reaches } from '../model/reach.ts';
import { chunks } from '../store/chunks.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Reads, Store } from '../store/store.ts';

export type FleetSource = Reads<'namespaces' | 'dirty' | 'inventory'> & Pick<Store, 'lostConnections'>;

/** Those of a batch of hosts that `fleet()` can see. */
export async function readMembers(
  store: Reads<'inventory'>,
  names: string[],
  namespaces: Namespace[],
): Promise<FleetHost[]> {
  return (await store.inventory.hostsWithFacts(names)).flatMap(({ host, facts }) => {
    if (!isMember(host)) return [];
    const given = namespaces.filter((namespace) => reaches(namespace, host)).map(({ name }) => name);
    const { name, labels } = host;
    return [{ name, labels, facts, namespaces: given }];
  });
}

/** Keeps the compiler's copy of the fleet up with the store, reading only what changed. */
export class FleetMirror {
  readonly #members = new Set<string>();
  #ticket = 0;
  #lostConnections = 0;
  readonly #oneAtATime = pLimit(1);

  constructor(
    private readonly store: FleetSource,
    private readonly compiler: Compiler,
  ) {}

  /** Resolves with the ticket of the newest change that the copy has. */
  sync(): Promise<number> {
    return this.#oneAtATime(() => this.#catchUp());
  }

  async #catchUp(): Promise<number> {
    const { dirty, lostConnections } = this.store;
    const ticket = await dirty.lastFleetTicket();
    // A failover to a lagging replica takes the store back in time, and its tickets are then drawn again.
    const mayHaveGoneBack = ticket < this.#ticket || lostConnections !== this.#lostConnections;
    if (ticket === this.#ticket && !mayHaveGoneBack) return ticket;
    const since = mayHaveGoneBack ? 0 : this.#ticket;
    const names = new Set(await dirty.changedInFleet(since));
    if (since === 0) for (const name of this.#members) names.add(name);

    const namespaces = await this.store.namespaces.list();
    for (const some of chunks([...names])) {
      const members = await readMembers(this.store, some, namespaces);
      const present = new Set(members.map(({ name }) => name));
      const gone = some.filter((name) => !present.has(name) && this.#members.has(name));
      await this.compiler.updateFleet(members, gone);
      for (const name of gone) this.#members.delete(name);
      for (const name of present) this.#members.add(name);
    }
    this.#ticket = ticket;
    this.#lostConnections = lostConnections;
    return ticket;
  }
}
