import { appliesTo, policyNames, type Version, versionsOf } from '../sites.ts';
import { placementOn, type Stored, type StoredHost, stateOf, wantedRevision } from './stored.ts';

/** A catalog gives a host another version of a policy of the first namespace, or takes the policy away. */
export interface Move {
  host: string;
  policy: string;
  /** The revision that wants it so. */
  revision: number;
  from: Given | undefined;
  /** Undefined if the policy leaves. */
  to: Version | undefined;
  /** With `labels`, the host has come into the policy's target or has left it. A new host comes into all of its targets. */
  cause: 'revision' | 'rollback' | 'labels';
  hadItBefore: boolean;
  /** The store has lost its history, and doesn't know what the host really has. */
  isAhead: boolean;
  /** The server's times at which the host was queued for this catalog, while it was connected and not paused. */
  queuedAt: number[] | 'before the restore';
}

export interface Given {
  version: Version | undefined;
  revision: number;
  /** The id of the latest apply or rollback then. Undefined if a rollback only gave it back. */
  entry: number | undefined;
  /** The version of the catalog that brought it. */
  catalog: number;
  /** It came from a revision, and not from labels or a rollback. */
  byStep: boolean;
  /** A hold on one resource may have kept it from the machine. */
  mayBeHeldOut: boolean;
}

/** What a host has been given so far. */
interface Past {
  given: Map<string, Given>;
  everHad: Set<Version>;
  /** By policy, the newest revision that the store had while the host was outside the policy's target. */
  outsideUntil: Map<string, number>;
}

/** What has happened to a host since its catalog was last up to date. The next catalog may be made from any of it. */
interface Backlog {
  roles: Set<string | undefined>;
  queuedAt: Move['queuedAt'];
}

const noPast: Past = { given: new Map(), everHad: new Set(), outsideUntil: new Map() };

export const canTakeStep = ({ server, ahead, desired }: StoredHost) =>
  server !== null && !ahead && desired.holds.every(({ resource }) => resource !== undefined);

/** Reads the moves from the catalogs that the store issues, for invariants 6, 10 and 11. */
export class Moves {
  /** A restored store goes on from an earlier state, so they are all kept. */
  readonly #pasts = new Map<string, Past>();
  readonly #backlogs = new Map<string, Backlog>();

  givenTo(host: StoredHost, policy: string): Given | undefined {
    return this.#pasts.get(stateOf(host))?.given.get(policy);
  }

  storeReplaced({ hosts }: Stored): void {
    this.#backlogs.clear();
    for (const { name, isQueued } of hosts.values()) {
      if (isQueued) this.#backlogs.set(name, { roles: new Set([undefined]), queuedAt: 'before the restore' });
    }
  }

  committed(before: Stored, after: Stored, wallTime: number): Move[] {
    return [...after.hosts.values()].flatMap((host) => {
      const was = before.hosts.get(host.name);
      const backlog = this.#backlogs.get(host.name) ?? { roles: new Set([was?.labels.role]), queuedAt: [] };
      backlog.roles.add(host.labels.role);
      if (host.queueTicket !== was?.queueTicket && canTakeStep(host) && Array.isArray(backlog.queuedAt)) {
        backlog.queuedAt.push(wallTime);
      }
      if (host.isQueued) this.#backlogs.set(host.name, backlog);
      else this.#backlogs.delete(host.name);
      return was && stateOf(was) !== stateOf(host) ? this.#movesOf(was, host, after, backlog) : [];
    });
  }

  #movesOf(was: StoredHost, host: StoredHost, stored: Stored, { roles, queuedAt }: Backlog): Move[] {
    const past = structuredClone(this.#pasts.get(stateOf(was)) ?? noPast);
    this.#pasts.set(stateOf(host), past);
    const [earlier, placement] = [placementOn(was), placementOn(host)];
    if (!placement) return [];
    const { name } = host;
    const newestRevision = stored.wishes.size;
    const holdsResource = host.desired.holds.some(({ resource }) => resource !== undefined);
    for (const given of past.given.values()) given.mayBeHeldOut ||= holdsResource;
    const rollsBack = earlier !== undefined && placement.rollback !== earlier.rollback;

    return policyNames.flatMap((policy): Move[] => {
      const wasOutside = !earlier || [...roles].some((role) => !appliesTo(policy, { name, role }));
      if (wasOutside) past.outsideUntil.set(policy, newestRevision);
      const assignment = placement.assignments.find((each) => each.policy === policy);
      const revision = assignment?.revision ?? placement.target;
      const to = assignment && versionsOf(stored.wishes.get(revision)).get(policy);
      const from = past.given.get(policy);
      if (to === from?.version) return [];

      const comesIn = !from?.version && revision <= (past.outsideUntil.get(policy) ?? 0);
      const isWithdrawn = wantedRevision(stored, placement.target, policy) !== placement.target;
      const cause = rollsBack || isWithdrawn ? 'rollback' : (to ? comesIn : wasOutside) ? 'labels' : 'revision';
      const hadItBefore = !to || past.everHad.has(to);
      if (to) past.everHad.add(to);
      if (to || cause === 'revision') {
        past.given.set(policy, {
          version: to,
          revision,
          entry: cause === 'rollback' && hadItBefore ? undefined : stored.rollout?.id,
          catalog: host.desired.version,
          byStep: cause === 'revision' && !was.ahead,
          mayBeHeldOut: holdsResource,
        });
      } else past.given.delete(policy);
      return [
        { host: name, policy, revision, from, to, cause, hadItBefore, isAhead: was.ahead !== undefined, queuedAt },
      ];
    });
  }
}
