import type { Plan } from '@trueup/shared/api/changes';
import { isCanaryHost, type RolloutWish } from '../rollout-wish.ts';
import { appliesTo, policyNames, type Version, versionsOf, type Wish } from '../sites.ts';
import type { World } from '../world/world.ts';
import { canTakeStep, type Given, type Move } from './moves.ts';
import { hostsIn, members, type Stored, type StoredHost } from './stored.ts';

const hasFailed = (stored: Stored, { name }: StoredHost) =>
  [...hostsIn(stored, stored.rollout), ...hostsIn(stored, stored.catchUp)].some(
    ({ host, status }) => host === name && status === 'failed',
  );

/**
 * Invariant 10. A version of a policy is proven once it has really worked on enough machines, whatever the server
 * believes. Until then, it counts the hosts whose catalogs have it. A proof holds for good, also across a restore.
 */
export class Canaries {
  readonly #proven = new Set<Version>();
  /** By wish, the policies that it lacks and whose removal is proven. */
  readonly #provenRemovals = new Map<Wish | undefined, Set<string>>();
  /** The fewest hosts that a wish has had to change a policy on. No more can be asked to prove it. */
  readonly #fewest = new Map<string, number>();
  /** A host that joins or is relabelled while an apply is on its way may be too late to be counted by it. */
  readonly #fleetAtPlan = new Map<Wish, StoredHost[]>();
  readonly #plans = new Map<Wish, Plan>();
  /** When each host was first seen to have applied a catalog that takes a policy away. */
  readonly #lostAt = new Map<string, number>();

  constructor(private readonly world: World) {}

  planned(wish: Wish): void {
    this.#fleetAtPlan.set(wish, members(this.world.oracle.stored));
  }

  shown(wish: Wish, plan: Plan): void {
    this.#plans.set(wish, plan);
  }

  committed(stored: Stored, moves: Move[]): string | undefined {
    for (const revision of new Set([stored.revision, stored.wishes.size])) {
      const wish = stored.wishes.get(revision);
      if (wish) for (const policy of policyNames) this.#seekProof(stored, wish, policy);
    }
    return moves.map((move) => this.#spreadUnproven(stored, move)).find(Boolean);
  }

  #seekProof(stored: Stored, wish: Wish, policy: string): void {
    const version = versionsOf(wish).get(policy);
    const removals = this.#provenRemovals.get(wish) ?? new Set();
    if (version ? this.#proven.has(version) : removals.has(policy)) return;
    if (wish.rollout && !this.#hasProof(stored, wish, wish.rollout, policy)) return;
    if (version) this.#proven.add(version);
    else this.#provenRemovals.set(wish, removals.add(policy));
  }

  #hasProof(stored: Stored, wish: Wish, rollout: RolloutWish, policy: string): boolean {
    const { oracle, chance } = this.world;
    const version = versionsOf(wish).get(policy);
    const givenTo = (host: StoredHost) => oracle.moves.givenTo(host, policy);
    const changing = members(stored).filter((host) => {
      const given = givenTo(host);
      const applies = appliesTo(policy, { name: host.name, role: host.labels.role });
      // A host that has lost the policy by this wish goes on proving that, whatever its labels become.
      return version ? applies : given && (applies || (!given.version && stored.wishes.get(given.revision) === wish));
    });
    const counted = changing.filter(({ name, labels }) =>
      this.#fleetAtPlan.get(wish).some((then) => then.name === name && then.labels.role === labels.role),
    );
    const possibleAmong = (hosts: StoredHost[]) => {
      const sound = hosts.filter((host) => !hasFailed(stored, host) && !givenTo(host)?.mayBeHeldOut);
      const chosen = sound.filter((host) => isCanaryHost(rollout, host));
      return Math.max(1, (chosen.length > 0 ? chosen : sound).length);
    };
    // A host that came while the apply was on its way may also have been in time, and be all of `canary_hosts`.
    const possible = Math.min(possibleAmong(counted), possibleAmong(changing));
    const key = `${wish.serial} ${policy}`;
    // A change that touches no host needs no proof. One whose hosts have all left since still does. After lost history,
    // the newest site has to be applied before any host is resynced and can be a canary.
    const isNeedless = counted.every(({ ahead }) => ahead) && stored.rollout?.state === 'completed';
    const fewest = Math.min(this.#fewest.get(key) ?? (counted.length === 0 || isNeedless ? 0 : possible), possible);
    this.#fewest.set(key, fewest);

    const soakMs = chance.counts.has('clock jump on a server') || oracle.mayBePromoted(wish) ? 0 : rollout.soakMs;
    const proving = changing.filter((host) => {
      const given = givenTo(host);
      if (!given || given.version !== version) return false;
      return (version ? oracle.evidence.workedFor(host.name, version) : this.#lostFor(host, given)) >= soakMs;
    });
    return proving.length >= Math.min(rollout.canary, fewest);
  }

  #lostFor({ name, report }: StoredHost, { catalog }: Given): number {
    const key = `${name} ${catalog}`;
    const { now } = this.world.timeline;
    if (!this.#lostAt.has(key) && (report?.agent.appliedVersion ?? 0) >= catalog) this.#lostAt.set(key, now);
    return now - (this.#lostAt.get(key) ?? now + 1);
  }

  #needsCanary({ wishes }: Stored, { policy, from, to, cause, hadItBefore }: Move): boolean {
    if (cause === 'rollback' && hadItBefore) return false;
    if (to) return !this.#proven.has(to);
    const isProvenSince = [...wishes].some(
      ([revision, wish]) => revision > from.revision && this.#provenRemovals.get(wish)?.has(policy),
    );
    return cause === 'revision' && !isProvenSince;
  }

  /** Whether the rollout of this wish had the host to choose from all along. */
  #wasAtHand(stored: Stored, wish: Wish, host: StoredHost, policy: string): boolean {
    const { moves, relabelled } = this.world.oracle;
    const { name, labels } = host;
    const wasThere = this.#fleetAtPlan.get(wish).some((each) => each.name === name) && !relabelled.has(name);
    const isSound = !hasFailed(stored, host) && !moves.givenTo(host, policy)?.mayBeHeldOut;
    return (
      wasThere && isSound && (wish.limit?.includes(name) ?? true) && appliesTo(policy, { name, role: labels.role })
    );
  }

  /** A host that was at rest, and found nothing to do for a policy, can't prove it for the others. */
  #isIdle(wish: Wish, { name }: StoredHost, policy: string): boolean {
    const wasAtRest = this.#fleetAtPlan.get(wish).some((each) => each.name === name && each.state !== 'converging');
    const answer = this.#plans.get(wish)?.hosts.find((each) => each.name === name);
    return wasAtRest && (answer?.changes.every((change) => change.policy !== policy) ?? false);
  }

  #passedOverCanaryHost(stored: Stored, wish: Wish, { host: name, policy, to }: Move): string | undefined {
    const isChosen = (host: StoredHost) => isCanaryHost(wish.rollout, host);
    if (!to || isChosen(stored.hosts.get(name)) || this.world.oracle.relabelled.has(name)) return undefined;
    const chosen = members(stored).find(
      (host) => isChosen(host) && this.#wasAtHand(stored, wish, host, policy) && !this.#isIdle(wish, host, policy),
    );
    return chosen && `${name} is a canary for ${policy}, though canary_hosts has ${chosen.name} for it.`;
  }

  /**
   * A canary that has failed is replaced, up to `max_failed` times. One that an earlier apply left behind counts too,
   * unless this rollout can't use it, or follows a rollback.
   */
  #spreadUnproven(stored: Stored, move: Move): string | undefined {
    const { policy, revision, to } = move;
    const wish = stored.wishes.get(revision);
    if (!wish?.rollout || !this.#needsCanary(stored, move)) return undefined;
    const { canary, maxFailed } = wish.rollout;
    this.world.chance.count(to ? 'canary for a change' : 'canary for a removal');
    const holders = [...stored.hosts.values()].filter((host) => {
      const given = this.world.oracle.moves.givenTo(host, policy);
      if (!given || given.version !== to || given.mayBeHeldOut) return false;
      const { id, kind } = stored.rollout;
      return (
        given.entry === id ||
        (kind === 'apply' && to && canTakeStep(host) && this.#wasAtHand(stored, wish, host, policy))
      );
    });
    const failed = holders.filter((host) => hasFailed(stored, host));
    // Hosts on which the plan found nothing to do have canaries of their own, which prove nothing for the others.
    const idle = holders.filter((host) => this.#isIdle(wish, host, policy)).length;
    if (Math.max(idle, holders.length - idle) <= canary + Math.min(failed.length, maxFailed))
      return this.#passedOverCanaryHost(stored, wish, move);
    const what = `${to ? 'change to' : 'removal of'} ${policy} in revision ${revision}`;
    return `The ${what} is unproven, and is on ${holders.map(({ name }) => name).join(', ')} with "canary: ${canary}".`;
  }
}
