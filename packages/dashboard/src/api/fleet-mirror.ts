import type { FleetEvent } from '@trueup/shared/api/activity';
import type { Drain } from '@trueup/shared/api/drains';
import type { CommandEntry, HostState, HostStatus } from '@trueup/shared/api/hosts';
import type { RebootStatus } from '@trueup/shared/api/reboots';
import type { Clock } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import { Observable } from '../observable.ts';
import { naturalOrder } from '../wording.ts';
import type { Client, QueryResult } from './client.ts';
import type { EventBatch } from './live-events.ts';
import { throttled } from './throttled.ts';

/** The states that come with a message. */
export const problemStates: HostState[] = ['failed', 'drifted', 'blocked', 'ahead', 'paused', 'unknown', 'pending'];

type StatusData = Pick<
  HostStatus,
  'state' | 'connected' | 'catalogVersion' | 'appliedVersion' | 'labels' | 'ephemeral'
> & { reboot?: RebootStatus };

export interface MirroredHost extends HostStatus {
  /** The resource that was repaired a moment ago. A repair is too quick to show as a state. */
  repaired?: string;
}

const drainEvents = ['host.draining', 'host.drained', 'host.undraining', 'host.undrained'];

const retryMs = 5000;
const repairShownMs = 8000;
const heldRefreshMs = 10_000;

/** A hold that is set, ended or expires can change such a host's reason and leave its state, and then no event tells. */
const changesSilently = ({ connected, state }: HostStatus): boolean =>
  !connected && (state === 'pending' || state === 'paused');

/**
 * Every host's status: read once, and then kept current by events. An event has a host's state but not the reason,
 * which may belong to a namespace that the reader can't see, so hosts with a problem are read again.
 */
export class FleetMirror {
  readonly hosts = new Observable<QueryResult<MirroredHost[]>>({});
  readonly #client: Pick<Client, 'list'>;
  readonly #clock: Clock;
  readonly #request: () => void;
  #byName = new Map<string, MirroredHost>();
  /** Each host's repair that is being shown. */
  readonly #repairs = new Map<string, FleetEvent>();
  /** The sorted names. Undefined after a host has been added or removed. */
  #order: string[] | undefined;
  #stale: 'all' | 'problems' | undefined = 'all';
  /** Each host's last event of each kind since the running read began. The read may or may not reflect it. */
  #eventsDuringRead: Map<string, FleetEvent> | undefined;
  #watchers = 0;
  #isRefreshDue = false;

  constructor(client: Pick<Client, 'list'>, clock: Clock, signal: AbortSignal) {
    this.#client = client;
    this.#clock = clock;
    this.#request = throttled(clock, () => this.#read(), signal);
  }

  /** The mirror reads only while a view watches it. Returns a function that stops watching. */
  watch(): () => void {
    this.#watchers++;
    this.#readIfStale();
    return () => void this.#watchers--;
  }

  applyEvents({ events, missed }: EventBatch): void {
    if (missed) this.#stale = 'all';
    let changed = false;
    for (const event of events) {
      if (event.host === undefined) continue;
      if (event.type === 'host.renamed') this.#stale = 'all';
      if (event.type === 'host.status' || event.type === 'host.removed' || event.type === 'host.commands') {
        this.#eventsDuringRead?.set(
          event.type === 'host.commands' ? `${event.host} ${event.namespace}` : event.host,
          event,
        );
        this.#apply(event.host, event);
        changed = true;
      }
      if (drainEvents.includes(event.type)) {
        this.#eventsDuringRead?.set(`${event.host} drain`, event);
        this.#apply(event.host, event);
        changed = true;
      }
      const state = this.#byName.get(event.host)?.state;
      if (state && problemStates.includes(state)) this.#stale ??= 'problems';
    }
    const repairs = events.filter(({ type }) => type === 'drift.repaired');
    if (repairs.length > 0) this.#show(repairs);
    if ((changed || repairs.length > 0) && this.hosts.value.data) this.#publish();
    this.#readIfStale();
  }

  #show(repairs: FleetEvent[]): void {
    const mark = (name: string): void => {
      const host = this.#byName.get(name);
      if (host) this.#put(host);
    };
    for (const repair of repairs) {
      this.#repairs.set(repair.host ?? '', repair);
      mark(repair.host ?? '');
    }
    this.#clock.after(repairShownMs, () => {
      for (const { host = '' } of repairs.filter((repair) => this.#repairs.get(repair.host ?? '') === repair)) {
        this.#repairs.delete(host);
        mark(host);
      }
      if (this.hosts.value.data) this.#publish();
    });
  }

  #readIfStale(): void {
    if (this.#stale && this.#watchers > 0) this.#request();
  }

  #refreshLater(): void {
    if (this.#isRefreshDue) return;
    this.#isRefreshDue = true;
    this.#clock.after(heldRefreshMs, () => {
      this.#isRefreshDue = false;
      this.#stale ??= 'problems';
      this.#readIfStale();
    });
  }

  async #read(): Promise<void> {
    const stale = this.#stale;
    if (!stale) return;
    this.#stale = undefined;
    const eventsDuringRead = new Map<string, FleetEvent>();
    this.#eventsDuringRead = eventsDuringRead;
    try {
      const filter = stale === 'all' ? {} : { state: problemStates };
      const { items } = await this.#client.list('GET /hosts', filter, (page) => page.hosts);
      if (stale === 'all') {
        this.#byName = new Map();
        this.#order = undefined;
      }
      for (const host of items) this.#put(host);
      for (const event of eventsDuringRead.values()) this.#apply(event.host ?? '', event);
      this.#publish();
      if (items.some(changesSilently)) this.#refreshLater();
    } catch (error) {
      this.#stale = stale === 'all' ? stale : (this.#stale ?? stale);
      this.hosts.set({ ...this.hosts.value, error: messageOf(error) });
      this.#clock.after(retryMs, () => this.#readIfStale());
    }
    this.#eventsDuringRead = undefined;
  }

  #apply(name: string, { type, at, namespace, data }: FleetEvent): void {
    if (type === 'host.removed') {
      if (this.#byName.delete(name)) this.#order = undefined;
      return;
    }
    const known = this.#byName.get(name);
    if (drainEvents.includes(type)) {
      // The grid shows only whether a host drains. Its own page reads by whom, and whom it waits for.
      const complete = type === 'host.drained';
      const drain: Drain = { host: name, draining: true, holders: [], complete, waitingFor: [] };
      if (known) this.#put({ ...known, draining: type.startsWith('host.drain') ? drain : undefined });
      return;
    }
    if (type === 'host.commands') {
      const others = known?.running?.filter((each) => each.namespace !== namespace) ?? [];
      if (known) this.#put({ ...known, running: [...others, ...(data.running as CommandEntry[])] });
      return;
    }
    const status = data as StatusData;
    const message =
      known?.state === status.state && known.reboot?.phase === status.reboot?.phase ? known.message : undefined;
    const since = known?.connected === status.connected ? known.since : at;
    this.#put({ name, holds: [], ...known, ...status, reboot: status.reboot, message, since });
  }

  #put(host: HostStatus): void {
    if (!this.#byName.has(host.name)) this.#order = undefined;
    const resource = this.#repairs.get(host.name)?.data.resource;
    this.#byName.set(host.name, { ...host, repaired: typeof resource === 'string' ? resource : undefined });
  }

  #publish(): void {
    this.#order ??= [...this.#byName.keys()].sort(naturalOrder);
    this.hosts.set({ data: this.#order.flatMap((name) => this.#byName.get(name) ?? []) });
  }
}
