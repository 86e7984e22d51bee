// A server's holds travel in the catalog. So the version of the catalog that a host reports tells which of them it has.
import { endless } from '@trueup/shared/endless';
import type { Catalog } from '@trueup/shared/protocol/catalog';
import type { Desired, EndedHold, HostSummary, ServerHold } from './host.ts';

/** 0 while the host has a catalog that this store never issued, whose version says nothing. */
function reportedVersion({ report, ahead, desired }: HostSummary): number {
  const version = report?.agent.catalog?.version ?? 0;
  return ahead?.catalog || version < (desired.resyncedAt ?? 0) ? 0 : version;
}

/** The hold of a host that joins paused. It is in the first catalog, so the host is never without it. */
export function joiningHold(by: string): ServerHold {
  return { reason: 'It joined paused, and changes nothing until "trueup hosts resume".', until: endless, by, since: 0 };
}

export function isDelivered(host: HostSummary, { since }: ServerHold): boolean {
  return reportedVersion(host) >= since;
}

/** The holds that were ended, and that the host still has. */
export function lingeringHolds(host: HostSummary): EndedHold[] {
  return (
    host.desired.endedHolds?.filter((hold) => isDelivered(host, hold) && reportedVersion(host) < hold.endedIn) ?? []
  );
}

/** Whether the host has yet to take a pause or a resume. */
export function awaitsHolds(host: HostSummary): boolean {
  return !host.desired.holds.every((hold) => isDelivered(host, hold)) || lingeringHolds(host).length > 0;
}

/** Takes these holds out of the catalog, which must have just been reissued. */
export function endHolds(host: HostSummary, ending: ServerHold[]): void {
  const { desired } = host;
  desired.holds = desired.holds.filter((hold) => !ending.includes(hold));
  const ended = ending.filter((hold) => isDelivered(host, hold)).map((hold) => ({ ...hold, endedIn: desired.version }));
  const all = [...lingeringHolds(host), ...ended];
  desired.endedHolds = all.length > 0 ? all : undefined;
}

/** True if the catalog has changed by that. */
export function dropExpiredHolds({ desired }: HostSummary, now: number): boolean {
  const before = desired.holds.length;
  desired.holds = desired.holds.filter(({ until }) => until > now);
  desired.endedHolds &&= desired.endedHolds.filter(({ until }) => until > now);
  return desired.holds.length < before;
}

/** When `dropExpiredHolds` next has something to do. */
export function nextExpiry({ desired: { holds, endedHolds = [] } }: HostSummary): number | null {
  const expiries = [...holds, ...endedHolds].map(({ until }) => until);
  return expiries.length > 0 ? Math.min(...expiries) : null;
}

export function holdsInCatalog({ holds }: Pick<Desired, 'holds'>): Catalog['holds'] {
  return holds.map(({ since: _since, ...hold }) => hold);
}
