import { limits } from '@trueup/shared/limits';
import { type Host, offeredVersion } from '../model/host.ts';
import { standingOf } from '../model/host-state.ts';
import { chunks, selectInChunks } from './chunks.ts';
import { markAllConditionsStale } from './conditions.ts';
import { setCounter, ticketOf } from './counters.ts';
import { marksOf, noSuchHost } from './hosts.ts';
import { insertNew, parseRecord, upsert } from './rows.ts';
import type { Transaction } from './store.ts';
import type { HostRow } from './tables.ts';

type Tickets = Pick<HostRow, 'dirty_since' | 'dirty_until' | 'fleet_ticket' | 'fleet_read'>;

interface Entry {
  host: Host;
  tickets: Tickets;
  before?: { row: HostRow; catalog: string; offered: number; summary: string };
}

/** What `host.status` events tell. A new catalog alone is no event: it shows as a change of state. */
function summaryOf(host: Host, state: string): string {
  return JSON.stringify([state, host.server !== null, host.report?.agent.appliedVersion, host.labels]);
}

function rowOf({ host, tickets }: Entry): HostRow {
  const expiries = host.desired.holds.map(({ until }) => until);
  return {
    name: host.name,
    state: standingOf(host).state,
    server: host.server,
    ...tickets,
    wake_at: expiries.length > 0 ? Math.min(...expiries) : null,
    changed_in: host.changedIn,
    marks: marksOf(host),
    record: JSON.stringify(host),
  };
}

/**
 * The one way to change hosts. Whoever changes a record, saving keeps its columns, the issued ids, the events and
 * the hints in step with it.
 */
export class HostEdit {
  readonly #tx: Transaction;
  readonly #entries = new Map<string, Entry>();
  readonly #dirty = new Set<Entry>();
  readonly #seenByFleet = new Set<Entry>();

  private constructor(tx: Transaction) {
    this.#tx = tx;
  }

  static async run<Result>(
    tx: Transaction,
    names: string[],
    edit: (hosts: HostEdit) => Result | Promise<Result>,
  ): Promise<Result> {
    const hosts = new HostEdit(tx);
    await hosts.#load([...new Set(names)]);
    const result = await edit(hosts);
    await hosts.#save();
    return result;
  }

  /** Edits any number of hosts, a batch at a time. */
  static async each(tx: Transaction, names: string[], edit: (host: Host, hosts: HostEdit) => void): Promise<void> {
    for (const some of chunks(names, limits.hostsPerBatch)) {
      await HostEdit.run(tx, some, (hosts) => {
        for (const { host } of hosts.#entries.values()) edit(host, hosts);
      });
    }
  }

  find(name: string): Host | undefined {
    return this.#entries.get(name)?.host;
  }

  get(name: string): Host {
    return this.#entry(name).host;
  }

  add(host: Host): Host {
    const tickets = { dirty_since: 0, dirty_until: 0, fleet_ticket: 0, fleet_read: null };
    this.#entries.set(host.name, { host, tickets });
    return host;
  }

  /** Something that only this host's catalog reads has changed. */
  markDirty(host: Host): void {
    this.#dirty.add(this.#entry(host.name));
  }

  /** Something that other hosts can read through `fleet()` has changed. */
  markFleetChanged(host: Host): void {
    this.markDirty(host);
    this.#seenByFleet.add(this.#entry(host.name));
  }

  /** Its catalog now reflects every change up to `ticket`. */
  markClean(host: Host, ticket: number, fleetRead: number | null): void {
    const { tickets } = this.#entry(host.name);
    tickets.fleet_read = fleetRead;
    if (tickets.dirty_until > ticket) tickets.dirty_since = ticket + 1;
    else Object.assign(tickets, { dirty_since: 0, dirty_until: 0 });
  }

  #entry(name: string): Entry {
    const entry = this.#entries.get(name);
    if (!entry) throw noSuchHost(name);
    return entry;
  }

  async #load(names: string[]): Promise<void> {
    const rows = await selectInChunks(names, (some) =>
      this.#tx.db.selectFrom('hosts').selectAll().where('name', 'in', some).orderBy('name').execute(),
    );
    for (const row of rows) {
      const host = parseRecord<Host>(row);
      const { dirty_since, dirty_until, fleet_ticket, fleet_read } = row;
      this.#entries.set(row.name, {
        host,
        tickets: { dirty_since, dirty_until, fleet_ticket, fleet_read },
        before: { row, catalog: host.desired.id, offered: offeredVersion(host), summary: summaryOf(host, row.state) },
      });
    }
  }

  async #drawTickets(): Promise<void> {
    if (this.#dirty.size === 0) return;
    const ticket = await ticketOf(this.#tx);
    for (const { tickets } of this.#dirty) {
      tickets.dirty_since ||= ticket;
      tickets.dirty_until = ticket;
    }
    if (this.#seenByFleet.size === 0) return;
    for (const { tickets } of this.#seenByFleet) tickets.fleet_ticket = ticket;
    await setCounter(this.#tx, 'fleet', ticket);
    await markAllConditionsStale(this.#tx);
  }

  async #save(): Promise<void> {
    await this.#drawTickets();
    const rows: HostRow[] = [];
    const issued: { host: string; id: string; version: number }[] = [];
    const versions: [string, number][] = [];
    for (const entry of this.#entries.values()) {
      const { host, before } = entry;
      const isIssued = host.desired.id !== (before?.catalog ?? '');
      if (isIssued) host.issuedAt = this.#tx.now;
      const row = rowOf(entry);
      if (before && (Object.keys(row) as (keyof HostRow)[]).every((key) => row[key] === before.row[key])) continue;
      rows.push(row);
      const { id, version } = host.desired;
      if (isIssued) issued.push({ host: host.name, id, version });
      if (offeredVersion(host) > (before?.offered ?? 0)) versions.push([host.name, version]);
      if (summaryOf(host, row.state) !== before?.summary) this.#announce(host, row.state);
    }
    await upsert(this.#tx.db, 'hosts', ['name'], rows);
    await insertNew(this.#tx.db, 'issued', issued);
    if (versions.length > 0) this.#tx.hint({ type: 'catalogs', versions });
  }

  #announce(host: Host, state: string): void {
    const connected = host.server !== null;
    const appliedVersion = host.report?.agent.appliedVersion ?? 0;
    this.#tx.events.push({
      type: 'host.status',
      host: host.name,
      message: `${state}${connected ? '' : ', offline'}`,
      data: { state, connected, catalogVersion: host.desired.version, appliedVersion, labels: host.labels },
    });
  }
}
