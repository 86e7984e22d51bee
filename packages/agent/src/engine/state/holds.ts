import type { Cancel, Clock } from '@trueup/shared/clock';
import { groupBy } from '@trueup/shared/group-by';
import type { Catalog, Hold } from '@trueup/shared/protocol/catalog';
import { type IdentifiedHold, withId } from '@trueup/shared/protocol/holds';
import type { Journal } from '../../journal/journal.ts';
import type { Step } from '../plan/step.ts';
import { withAncestors } from '../plan/step-index.ts';
import type { Catalogs } from './catalogs.ts';
import type { Reservation } from './reservation.ts';

/** The holds of the catalog, which expire by the server's clock, and those of the host, which expire by its own. */
export class Holds {
  /** With `until` on this host's clock. */
  #byResource = new Map<string | undefined, Catalog['holds']>();
  #paths = new Set<string>();
  /** A catalog whose files are still on their way. Its holds count already, beside those of the current one. */
  coming: Catalog | undefined;
  /** A running task holds what it touches. */
  reservation: Reservation | undefined;
  #cancelExpiry: Cancel | undefined;

  constructor(
    private readonly journal: Journal,
    private readonly catalogs: Catalogs,
    private readonly clock: Clock,
    private readonly onExpiry: () => void,
  ) {}

  /** What keeps a policy from changing the step. */
  on(step: Step): Hold | undefined {
    return this.setFor(step) ?? (this.reservation?.covers(step) ? this.reservation.hold : undefined);
  }

  onWholeHost(): Hold | undefined {
    return this.#byResource.get(undefined)?.find(({ until }) => until > this.clock.now());
  }

  /** A hold on a command is for the namespaces that it was set for. A hold on a file is for all that share the file. */
  setFor(step: Step): Hold | undefined {
    if (this.#byResource.size === 0) return undefined;
    const now = this.clock.now();
    return [...(this.#byResource.get(step.id) ?? []), ...(this.#byResource.get(undefined) ?? [])].find(
      ({ until, namespaces }) => until > now && (!step.isLocal || (namespaces?.includes(step.lane.namespace) ?? true)),
    );
  }

  /** The names of the resources of this type that are on hold. They may have left the catalog. */
  namesOf(type: string): string[] {
    const ids = [...this.#byResource.keys()];
    return ids.flatMap((id) => (id?.startsWith(`${type}:`) ? id.slice(type.length + 1) : []));
  }

  /** Whether a resource on hold is at this path or below it. It may have left the catalog, and must not be purged. */
  protects(path: string): boolean {
    return this.#paths.has(path) || this.reservation?.protects(path) === true;
  }

  setOnHost(): Hold[] {
    const now = this.clock.now();
    return (this.journal.table('holds').get('host') ?? []).filter((hold) => hold.until > now);
  }

  setOnServer(): IdentifiedHold[] {
    const now = this.clock.now();
    const offset = this.journal.table('numbers').get('clockOffset') ?? 0;
    const { current } = this.catalogs;
    const coming = this.coming && this.coming.version > (current?.version ?? 0) ? this.coming.holds : [];
    const holds = new Map([...(current?.holds ?? []), ...coming].map(withId).map((hold) => [hold.id, hold]));
    return [...holds.values()]
      .map((hold) => ({ ...hold, until: hold.until - offset }))
      .filter((hold) => hold.until > now);
  }

  /** Reads them from the journal again. True if they no longer protect some path. */
  refresh(): boolean {
    const now = this.clock.now();
    const holds = [...this.setOnServer(), ...this.setOnHost()].sort((a, b) => a.until - b.until);
    const before = this.#paths;
    this.#byResource = groupBy(holds.toReversed(), ({ resource }) => resource);
    this.#paths = withAncestors(holds.flatMap(({ resource = '' }) => /^[^:]+:(\/.*)/s.exec(resource)?.[1] ?? []));
    this.stop();
    if (holds[0]) this.#cancelExpiry = this.clock.after(holds[0].until - now, this.onExpiry);
    return [...before].some((path) => !this.#paths.has(path));
  }

  stop(): void {
    this.#cancelExpiry?.();
  }
}
