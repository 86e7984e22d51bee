import type { FleetEvent } from '@trueup/shared/api/activity';
import type { HostState, HostStatus } from '@trueup/shared/api/hosts';
import type { Clock } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import type { Client } from '../api/client.ts';
import type { News } from '../api/live-events.ts';
import { paced } from '../api/paced.ts';
import type { Answer } from '../api/use-query.ts';
import { Observable } from '../observable.ts';
import { naturalOrder } from '../wording.ts';

/** The states that come with a message. */
export const troubledStates: HostState[] = ['failed', 'drifted', 'blocked', 'ahead', 'paused', 'unknown', 'pending'];

type StatusData = Pick<HostStatus, 'state' | 'connected' | 'catalogVersion' | 'appliedVersion' | 'labels'>;

export interface MirroredHost extends HostStatus {
  /** The resource that was repaired a moment ago. A repair is too quick to show as a state. */
  repaired?: string;
}

const retryMs = 5000;
const repairShownMs = 8000;

/**
 * Every host's status: read once, and then kept current by events. An event has a host's state but not the reason,
 * which may belong to a namespace that the reader can't see, so hosts in trouble are read again.
 */
export class FleetMirror {
  readonly hosts = new Observable<Answer<MirroredHost[]>>({});
  readonly #client: Pick<Client, 'list'>;
  readonly #clock: Clock;
  readonly #request: () => void;
  #byName = new Map<string, MirroredHost>();
  /** Each host's repair that is being shown. */
  readonly #repairs = new Map<string, FleetEvent>();
  /** Undefined after a host has come or gone. */
  #order: string[] | undefined;
  #stale: 'all' | 'troubled' | undefined = 'all';
  /** Each host's last event since the running read began. The read may or may not reflect it. */
  #meanwhile: Map<string, FleetEvent> | undefined;
  #watchers = 0;

  constructor(client: Pick<Client, 'list'>, clock: Clock, signal: AbortSignal) {
    this.#client = client;
    this.#clock = clock;
    this.#request = paced(clock, () => this.#read(), signal);
  }

  /** It reads only while someone watches. Returns the way to stop. */
  watch(): () => void {
    this.#watchers++;
    this.#readIfStale();
    return () => void this.#watchers--;
  }

  take({ events, missed }: News): void {
    if (missed) this.#stale = 'all';
    let changed = false;
    for (const event of events) {
      if (event.host === undefined) continue;
      if (event.type === 'host.status' || event.type === 'host.removed') {
        this.#meanwhile?.set(event.host, event);
        this.#apply(event.host, event);
        changed = true;
      }
      const state = this.#byName.get(event.host)?.state;
      if (state && troubledStates.includes(state)) this.#stale ??= 'troubled';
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

  async #read(): Promise<void> {
    const stale = this.#stale;
    if (!stale) return;
    this.#stale = undefined;
    const meanwhile = new Map<string, FleetEvent>();
    this.#meanwhile = meanwhile;
    try {
      const filter = stale === 'all' ? {} : { state: troubledStates };
      const { items } = await this.#client.list('GET /hosts', filter, (page) => page.hosts);
      if (stale === 'all') {
        this.#byName = new Map();
        this.#order = undefined;
      }
      for (const host of items) this.#put(host);
      for (const [name, event] of meanwhile) this.#apply(name, event);
      this.#publish();
    } catch (error) {
      this.#stale = stale === 'all' ? stale : (this.#stale ?? stale);
      this.hosts.set({ ...this.hosts.value, error: messageOf(error) });
      this.#clock.after(retryMs, () => this.#readIfStale());
    }
    this.#meanwhile = undefined;
  }

  #apply(name: string, { type, at, data }: FleetEvent): void {
    if (type === 'host.removed') {
      if (this.#byName.delete(name)) this.#order = undefined;
      return;
    }
    const known = this.#byName.get(name);
    const status = data as StatusData;
    const message = known?.state === status.state ? known.message : undefined;
    const since = known?.connected === status.connected ? known.since : at;
    this.#put({ name, holds: [], ...known, ...status, message, since });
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
