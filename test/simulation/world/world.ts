import { Oracle } from '../oracle/oracle.ts';
import { Chance } from './chance.ts';
import { Database } from './database.ts';
import type { Host } from './host.ts';
import type { Wire } from './network.ts';
import { Server } from './server.ts';
import { firstWallTime, Timeline } from './timeline.ts';
import { Trace } from './trace.ts';

export const seedKinds = ['rollouts', 'runs', 'reboots', 'others'] as const;
export type SeedKind = (typeof seedKinds)[number];

/** A seed about rollouts or runs has more hosts and fewer faults, and its operator does more of what those have to cope with. */
export function kindOf(seed: number): SeedKind {
  if (seed % 3 === 0) return 'rollouts';
  return seed % 6 === 1 ? 'runs' : seed % 12 === 2 ? 'reboots' : 'others';
}

/** Everything that one seed runs. */
export class World {
  readonly timeline: Timeline;
  readonly trace: Trace;
  readonly chance: Chance;
  readonly database: Database;
  readonly oracle: Oracle;
  readonly isCluster: boolean;
  /** Leading only saves work, so two leaders must be harmless. */
  readonly bothLead: boolean;
  readonly isAboutRollouts: boolean;
  readonly isAboutRuns: boolean;
  /** Its sites have a policy that reboots. Half of these seeds are about rollouts too, and half about runs. */
  readonly isAboutReboots: boolean;
  /** Its sites mostly have `inputs: staged`. */
  readonly stagesInputs: boolean;
  readonly servers: Server[];
  /** Clones included. */
  readonly hosts: Host[] = [];
  readonly wires: Wire[] = [];
  /** No server may start meanwhile. */
  isRestoring = false;

  constructor(seed: number, image: Buffer) {
    this.chance = new Chance(seed);
    // Windows open and close on the minute, so one should end while the storm lasts.
    this.timeline = new Timeline(firstWallTime + 60_000 - this.chance.between(2000, 20_000));
    this.trace = new Trace(this.timeline);
    this.isAboutReboots = kindOf(seed) === 'reboots';
    this.isAboutRollouts = kindOf(seed) === 'rollouts' || (this.isAboutReboots && seed % 24 < 12);
    this.isAboutRuns = kindOf(seed) === 'runs' || (this.isAboutReboots && seed % 24 >= 12);
    this.stagesInputs = this.isAboutRollouts && this.chance.odds(0.3);
    this.isCluster = this.chance.odds(0.35);
    this.bothLead = this.chance.odds(0.4);
    this.servers = (this.isCluster ? ['server-a', 'server-b'] : ['server']).map((name) => new Server(this, name));
    this.database = new Database(this, image);
    this.oracle = new Oracle(this);
  }
}
