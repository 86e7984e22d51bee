import type { Host } from '../world/host.ts';
import type { World } from '../world/world.ts';

/** Invariant 16. A host is out of service from the moment that its policy reboots it, until its check holds again. */
export class Reboots {
  readonly #outOfService = new Set<string>();

  constructor(private readonly world: World) {}

  begins({ label, name, machine }: Host): void {
    const { oracle, hosts, chance } = this.world;
    chance.count('reboot by a policy');
    // A store or a machine that went back has forgotten who has a turn, and what was owed.
    if (oracle.hasBeenRestored || hosts.some((host) => host.witness.hasLostHistory)) return;
    if (!machine.owesReboot)
      oracle.broken(16, `${label} reboots, though its kernel has not been touched since it booted.`);
    this.#outOfService.add(name);
    const out = [...this.#outOfService].filter((each) => oracle.stored.hosts.has(each));
    const batch = Math.max(1, ...[...oracle.stored.wishes.values()].map(({ rollout }) => rollout?.batch ?? 1));
    if (out.length > batch) oracle.broken(16, `Reboots have ${out} out of service at once. The batch is ${batch}.`);
  }

  /** Its check holds, it has no kernel left to check, or an operator has chosen to go on without it. */
  ended(name: string): void {
    this.#outOfService.delete(name);
  }
}
