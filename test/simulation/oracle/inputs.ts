import { isBad } from '../sites.ts';
import type { World } from '../world/world.ts';
import { hostsIn, placementOn, type Stored, type StoredHost } from './stored.ts';

/** The wishes that some host has or is about to get. */
function wishesInForce({ wishes, revision, targets, hosts }: Stored) {
  const placed = [...hosts.values()].flatMap((host) => placementOn(host)?.target ?? []);
  return [revision, ...targets.values(), ...placed].map((each) => wishes.get(each));
}

const isStaged = (stored: Stored) =>
  wishesInForce(stored).every((wish) => wish?.hasBalancer && wish.rollout?.stagesInputs);

/** Invariant 10, for `inputs: staged`. A bad address fails every balancer's check, so it can never be proven. */
export class StagedInputs {
  /** A bad address was there while some site read the live fleet, or the operator has let inputs through. */
  isWaived = false;
  readonly #bodies = new Map<string, string>();

  constructor(private readonly world: World) {}

  /** Whether a bad address that came now would have to meet a canary. */
  get isInForce(): boolean {
    return !this.isWaived && isStaged(this.world.oracle.stored);
  }

  committed(before: Stored, after: Stored): string | undefined {
    const hasBadAddress = [...after.facts.values()].some(({ address }) => isBad(address));
    this.isWaived ||= hasBadAddress && !(isStaged(before) && isStaged(after));
    if (after.hosts === before.hosts || !this.isInForce) return undefined;

    const holders = [...after.hosts.values()].filter((host) => this.#hasBadAddress(host)).map(({ name }) => name);
    const had = (name: string) => before.hosts.has(name) && this.#hasBadAddress(before.hosts.get(name));
    if (holders.every(had)) return undefined;
    this.world.chance.count('canary for an input');
    const failed = after.inputs.flatMap((round) => hostsIn(after, round)).filter(({ status }) => status === 'failed');
    const allowed = wishesInForce(after).map(
      ({ rollout }) => rollout.canary + Math.min(failed.length, rollout.maxFailed),
    );
    return holders.length > Math.max(...allowed)
      ? `A bad address is staged, and is on ${holders.join(', ')}.`
      : undefined;
  }

  #hasBadAddress(host: StoredHost): boolean {
    const digest = placementOn(host)?.assignments.find(({ policy }) => policy === 'balancer')?.digest;
    if (digest === undefined) return false;
    if (!this.#bodies.has(digest)) {
      const [row] = this.world.database.rows<{ body: string }>('select body from rendered where digest = ?', digest);
      this.#bodies.set(digest, row.body);
    }
    return this.#bodies.get(digest).includes('=bad');
  }
}
