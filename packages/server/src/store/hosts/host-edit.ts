import { isDeepStrictEqual } from 'node:util';
import type { HostStatus } from '@trueup/shared/api/hosts';
import { shownState } from '@trueup/shared/api/reboot-wording';
import { TrueupError } from '@trueup/shared/errors';
import { groupBy } from '@trueup/shared/group-by';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { AgentReport, PolicyReport } from '@trueup/shared/protocol/report';
import type { Insertable } from 'kysely';
import { nextExpiry } from '../../model/holds.ts';
import { type Host, type HostSummary, offeredVersion } from '../../model/host.ts';
import { statusOf } from '../../model/host-view.ts';
import { selectInChunks } from '../chunks.ts';
import { drawFleetTicket, ticketOf } from '../counters.ts';
import { deleteRows, insertNew, parseRecord, upsert } from '../rows.ts';
import type { RebootRow, ReportRow, Tables, Tickets } from '../tables.ts';
import type { Write } from '../write.ts';
import { markConditionsStale } from './blocked.ts';
import { commandEvents } from './command-events.ts';
import { drainRowOf, readerRowsOf } from './drains.ts';
import {
  decodeHost,
  encodeAssignments,
  encodeHost,
  linesOf,
  type SelectedHost,
  type StoredReport,
} from './host-rows.ts';
import { rebootRowsOf } from './reboots.ts';

export function noSuchHost(name: string): TrueupError {
  return new TrueupError('not-found', `There is no host "${name}". See "trueup hosts list".`);
}

const primaryKeys = {
  host_identities: ['host'],
  host_connections: ['host'],
  host_catalogs: ['host'],
  host_states: ['host'],
  host_assignments: ['host', 'namespace'],
  host_reports: ['host', 'namespace', 'policy'],
  host_labels: ['host', 'key'],
  host_policies: ['host', 'namespace', 'policy'],
  drains: ['host'],
  drain_readers: ['host', 'namespace'],
  host_reboots: ['host', 'namespace', 'policy'],
} as const;

type HostTable = keyof typeof primaryKeys;

/** The tables that an edit of hosts writes. */
export const editedTables = Object.keys(primaryKeys) as HostTable[];

/** Collects what changed in a batch of hosts, so that each table takes one statement and not one for each host. */
class RowChanges {
  readonly #deleted: [HostTable, object][] = [];
  readonly #written: [HostTable, object][] = [];

  write<Table extends HostTable>(table: Table, row: Insertable<Tables[Table]>): void {
    this.#written.push([table, row]);
  }

  delete<Table extends HostTable>(table: Table, key: Partial<Tables[Table]>): void {
    this.#deleted.push([table, key]);
  }

  async save({ db }: Write): Promise<void> {
    const byTable = (changes: [HostTable, object][]) =>
      [...groupBy(changes, ([table]) => table)].map(([table, rows]) => ({
        table,
        rows: rows.map(([, row]) => row as never),
      }));
    for (const { table, rows } of byTable(this.#deleted)) await deleteRows(db, table, rows);
    for (const { table, rows } of byTable(this.#written)) await upsert(db, table, primaryKeys[table] as never, rows);
  }
}

/** What is needed of a host as it was loaded, to tell what an edit changed. */
interface Before {
  row?: SelectedHost;
  catalog: string;
  offered: number;
  status?: HostStatus;
  /** By namespace. */
  policies: Map<string, string[]>;
  drain?: Tables['drains'];
  readers?: Tables['drain_readers'][];
  reboots: RebootRow[];
}

interface Entry<Shape> {
  host: Shape;
  tickets: Tickets;
  before: Before;
  reports?: { stored: ReportRow[]; next: readonly StoredReport[] };
}

/** What `host.status` events tell. A new catalog alone is no event: it shows as a change of state. */
function needsEvent(before: HostStatus | undefined, now: HostStatus): boolean {
  const differs = (['state', 'connected', 'appliedVersion'] as const).some((key) => before?.[key] !== now[key]);
  const isInOtherPhase = before?.reboot?.phase !== now.reboot?.phase;
  return differs || isInOtherPhase || JSON.stringify(before?.labels) !== JSON.stringify(now.labels);
}

function policiesOf({ desired }: Host): Before['policies'] {
  return new Map(desired.placements.map((each) => [each.namespace, each.assignments.map(({ policy }) => policy)]));
}

function diffRecords({ host, tickets, before }: Entry<HostSummary>, status: HostStatus, changes: RowChanges): void {
  const { name, enrolment, server, labels, ephemeralMs: ephemeral_ms = null } = host;
  const { row } = before;
  const { identity, connection, catalog, state } = encodeHost(host, status);
  if (connection !== row?.connection)
    changes.write('host_connections', { host: name, server, ephemeral_ms, record: connection });
  if (state !== row?.state) changes.write('host_states', { host: name, state: status.state, record: state });
  if (catalog !== row?.catalog || Object.entries(tickets).some(([key, at]) => at !== row[key as keyof Tickets])) {
    const times = [nextExpiry(host), host.desired.reloadAt].filter((time) => typeof time === 'number');
    const wake_at = times.length > 0 ? Math.min(...times) : null;
    changes.write('host_catalogs', { host: name, ...tickets, wake_at, changed_in: host.changedIn, record: catalog });
  }
  if (identity === row?.identity) return;
  changes.write('host_identities', { host: name, enrolment, record: identity });
  const earlier = before.status?.labels ?? {};
  for (const [key, value] of Object.entries(labels)) {
    if (earlier[key] !== value) changes.write('host_labels', { host: name, key, value });
  }
  for (const key of Object.keys(earlier)) {
    if (!Object.hasOwn(labels, key)) changes.delete('host_labels', { host: name, key });
  }
}

function diffDrains({ host, before }: Entry<HostSummary>, status: HostStatus, changes: RowChanges): void {
  const drain = drainRowOf(host);
  if (drain && !isDeepStrictEqual(drain, before.drain)) changes.write('drains', drain);
  if (!drain && before.drain) changes.delete('drains', { host: host.name });
  const readers = readerRowsOf(host, status);
  for (const row of readers) {
    if (!before.readers?.some((earlier) => isDeepStrictEqual(earlier, row))) changes.write('drain_readers', row);
  }
  for (const { namespace } of before.readers ?? []) {
    if (!readers.some((row) => row.namespace === namespace))
      changes.delete('drain_readers', { host: host.name, namespace });
  }
}

function diffAssignments(host: Host, before: Before, changes: RowChanges): void {
  const stored = linesOf(before.row?.assignments);
  for (const placement of host.desired.placements) {
    const record = encodeAssignments(placement);
    if (!stored.includes(record))
      changes.write('host_assignments', { host: host.name, namespace: placement.namespace, record });
  }
  const now = policiesOf(host);
  for (const namespace of new Set([...before.policies.keys(), ...now.keys()])) {
    const where = { host: host.name, namespace };
    if (!now.has(namespace)) changes.delete('host_assignments', where);
    const left = new Set(before.policies.get(namespace));
    for (const policy of now.get(namespace) ?? []) {
      if (!left.delete(policy)) changes.write('host_policies', { ...where, policy });
    }
    for (const policy of left) changes.delete('host_policies', { ...where, policy });
  }
}

/** Says whether any row has changed. */
function diffReboots(host: HostSummary, before: RebootRow[], changes: RowChanges): boolean {
  const rows = rebootRowsOf(host);
  if (rows.length + before.length === 0 || JSON.stringify(rows) === JSON.stringify(before)) return false;
  for (const { namespace, policy } of before) changes.delete('host_reboots', { host: host.name, namespace, policy });
  for (const row of rows) changes.write('host_reboots', row);
  return true;
}

/** A report keeps its position unless it has moved ahead of another, so removing one rewrites none of the rest. */
function diffReports(host: string, stored: ReportRow[], next: readonly StoredReport[], changes: RowChanges): void {
  const left = new Map(stored.map((row) => [policyKey(row), row]));
  let position = -1;
  for (const { namespace, policy, clean, drifted, record } of next) {
    const key = policyKey({ namespace, policy });
    const earlier = left.get(key);
    left.delete(key);
    position = Math.max(position + 1, earlier?.position ?? 0);
    if (earlier?.record === record && earlier.position === position) continue;
    changes.write('host_reports', { host, namespace, policy, position, clean, drifted, record });
  }
  for (const { namespace, policy } of left.values()) changes.delete('host_reports', { host, namespace, policy });
}

/**
 * The one way to change hosts. The caller changes the loaded objects. Saving writes the rows that then differ, and
 * keeps each host's state, the indexes, the issued ids, the events and the hints in step with them.
 */
export class HostEdit<Shape extends HostSummary = Host> {
  readonly #entries = new Map<string, Entry<Shape>>();
  readonly #dirty = new Set<Entry<Shape>>();
  readonly #seenByFleet = new Set<Entry<Shape>>();

  constructor(
    private readonly tx: Write,
    rows: SelectedHost[],
  ) {
    for (const row of rows) {
      const { host, status } = decodeHost<Shape>(row);
      const { dirty_since, dirty_until, fleet_ticket, fleet_read } = row;
      const loaded = status ?? structuredClone(statusOf(host));
      const before = {
        row,
        catalog: host.desired.id,
        offered: offeredVersion(host),
        status: loaded,
        drain: drainRowOf(host),
        readers: readerRowsOf(host, loaded),
        policies: row.assignments ? policiesOf(host as HostSummary as Host) : new Map(),
        reboots: rebootRowsOf(host),
      };
      this.#entries.set(row.host, { host, tickets: { dirty_since, dirty_until, fleet_ticket, fleet_read }, before });
    }
  }

  find(name: string): Shape | undefined {
    return this.#entries.get(name)?.host;
  }

  get(name: string): Shape {
    return this.#entry(name).host;
  }

  add(host: Host & Shape): Shape {
    const tickets = { dirty_since: 0, dirty_until: 0, fleet_ticket: 0, fleet_read: null };
    const before = { catalog: '', offered: 0, policies: new Map(), reboots: [] };
    this.#entries.set(host.name, { host, tickets, before });
    return host;
  }

  /** Something that only this host's catalog reads has changed. */
  markDirty({ name }: { name: string }): void {
    this.#dirty.add(this.#entry(name));
  }

  /** Something that other hosts can read through `fleet()` has changed. */
  markFleetChanged(host: { name: string }): void {
    this.markDirty(host);
    this.#seenByFleet.add(this.#entry(host.name));
  }

  /** Its catalog now reflects every change up to `ticket`. */
  markClean({ name }: { name: string }, ticket: number, fleetRead: number | null): void {
    const { tickets } = this.#entry(name);
    tickets.fleet_read = fleetRead;
    if (tickets.dirty_until > ticket) tickets.dirty_since = ticket + 1;
    else Object.assign(tickets, { dirty_since: 0, dirty_until: 0 });
  }

  /** Reads these hosts' reports on their policies. It gives the only way to change them. */
  async loadReports(names: string[]): Promise<ReportEdit> {
    const unique = [...new Set(names)];
    const rows = await selectInChunks(unique, (some) =>
      this.tx.db.selectFrom('host_reports').selectAll().where('host', 'in', some).execute(),
    );
    const byHost = groupBy(
      rows.sort((a, b) => a.position - b.position),
      ({ host }) => host,
    );
    for (const name of unique) {
      const stored = byHost.get(name) ?? [];
      this.#entry(name).reports ??= { stored, next: stored };
    }
    return {
      of: (name) => this.#entry(name).reports?.next ?? [],
      set: (name, agent, next) => {
        const { host, reports } = this.#entry(name);
        if (!reports) throw new Error(`The reports of ${name} were not loaded.`);
        reports.next = next;
        host.report = { agent, policies: next.filter(({ clean }) => !clean).map(parseRecord<PolicyReport>) };
      },
    };
  }

  async save(): Promise<void> {
    await this.#drawTickets();
    const changes = new RowChanges();
    const issued: Tables['issued'][] = [];
    const versions: [string, number][] = [];
    for (const entry of this.#entries.values()) {
      const { host, before, reports } = entry;
      const { id, version } = host.desired;
      if (id !== before.catalog) {
        host.issuedAt = this.tx.now;
        issued.push({ host: host.name, id, version });
      }
      const status = statusOf(host);
      diffRecords(entry, status, changes);
      diffDrains(entry, status, changes);
      // A drain may wait for this host.
      if (before.readers?.some(({ settled }) => !settled)) this.tx.hint({ type: 'work' });
      const isWhole = !before.row || before.row.assignments !== undefined;
      if (isWhole) diffAssignments(host as HostSummary as Host, before, changes);
      if (reports) diffReports(host.name, reports.stored, reports.next, changes);
      if (diffReboots(host, before.reboots, changes)) this.tx.hint({ type: 'work' });
      if (offeredVersion(host) > before.offered) versions.push([host.name, version]);
      if (needsEvent(before.status, status)) this.#announce(status);
      this.tx.events.push(...commandEvents(before.status, status));
    }
    await changes.save(this.tx);
    await insertNew(this.tx.db, 'issued', issued);
    if (versions.length > 0) this.tx.hint({ type: 'catalogs', versions });
  }

  #entry(name: string): Entry<Shape> {
    const entry = this.#entries.get(name);
    if (!entry) throw noSuchHost(name);
    return entry;
  }

  async #drawTickets(): Promise<void> {
    if (this.#dirty.size === 0) return;
    const ticket = await ticketOf(this.tx);
    for (const { tickets } of this.#dirty) {
      tickets.dirty_since ||= ticket;
      tickets.dirty_until = ticket;
    }
    if (this.#seenByFleet.size === 0) return;
    for (const { tickets } of this.#seenByFleet) tickets.fleet_ticket = ticket;
    await drawFleetTicket(this.tx);
    await markConditionsStale(this.tx);
  }

  #announce(status: HostStatus): void {
    const { name, state, connected, catalogVersion, appliedVersion, labels, ephemeral } = status;
    // Its policies and its run may be those of a namespace that a reader of the event doesn't reach.
    const reboot = status.reboot && { phase: status.reboot.phase, hasTurn: status.reboot.hasTurn, policies: [] };
    this.tx.events.push({
      type: 'host.status',
      host: name,
      message: `${shownState(status)}${connected ? '' : ', offline'}`,
      data: {
        state,
        connected,
        catalogVersion,
        appliedVersion,
        labels,
        ...(ephemeral && { ephemeral }),
        ...(reboot && { reboot }),
      },
    });
  }
}

export interface ReportEdit {
  of(host: string): readonly StoredReport[];
  set(host: string, agent: AgentReport, policies: readonly StoredReport[]): void;
}
