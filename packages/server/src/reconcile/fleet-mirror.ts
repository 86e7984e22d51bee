import type { Compiler, FleetHost } from '@trueup/language/compile/compiler';
import type { JsonObject } from '@trueup/shared/json';
import { type Host, isMember } from '../model/host.ts';
import { reaches } from '../model/reach.ts';
import { chunks } from '../store/chunks.ts';
import { readCounter } from '../store/counters.ts';
import type { Namespace } from '../store/namespaces.ts';
import { parseRecord } from '../store/rows.ts';
import type { Store } from '../store/store.ts';

/** Keeps the compiler's copy of the fleet up with the store, reading only what changed. */
export class FleetMirror {
  readonly #members = new Set<string>();
  #ticket = 0;
  #lostConnections = 0;
  #syncing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly store: Pick<Store, 'db' | 'namespaces' | 'lostConnections'>,
    private readonly compiler: Compiler,
  ) {}

  /** Resolves with the ticket of the newest change that the copy has. */
  sync(): Promise<number> {
    const synced = this.#syncing.then(() => this.#catchUp());
    this.#syncing = synced.catch(() => {});
    return synced;
  }

  async #catchUp(): Promise<number> {
    const { db, lostConnections } = this.store;
    const ticket = await readCounter(db, 'fleet');
    // A failover to a lagging replica takes the store back in time, and its tickets are then drawn again.
    const mayHaveGoneBack = ticket < this.#ticket || lostConnections !== this.#lostConnections;
    if (ticket === this.#ticket && !mayHaveGoneBack) return ticket;
    const since = mayHaveGoneBack ? 0 : this.#ticket;
    const revoked = await db.selectFrom('revocations').select('host').where('fleet_ticket', '>', since).execute();
    const changed = await db.selectFrom('hosts').select('name').where('fleet_ticket', '>', since).execute();
    const names = new Set([...revoked.map(({ host }) => host), ...changed.map(({ name }) => name)]);
    if (since === 0) for (const name of this.#members) names.add(name);

    const namespaces = await this.store.namespaces.list();
    for (const some of chunks([...names])) {
      const members = await this.#read(some, namespaces);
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

  async #read(names: string[], namespaces: Namespace[]): Promise<FleetHost[]> {
    const rows = await this.store.db
      .selectFrom('hosts')
      .innerJoin('host_facts', 'host_facts.host', 'hosts.name')
      .select(['record', 'facts'])
      .where('name', 'in', names)
      .execute();
    return rows.flatMap((row) => {
      const host = parseRecord<Host>(row);
      if (!isMember(host)) return [];
      const given = namespaces.filter((namespace) => reaches(namespace, host)).map(({ name }) => name);
      const { name, labels } = host;
      return [{ name, labels, facts: JSON.parse(row.facts) as JsonObject, namespaces: given }];
    });
  }
}
