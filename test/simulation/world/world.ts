import { Oracle } from '../oracle/oracle.ts';
import { Chance } from './chance.ts';
import { Database } from './database.ts';
import type { Host } from './host.ts';
import type { Wire } from './network.ts';
import { Server } from './server.ts';
import { Timeline } from './timeline.ts';
import { Trace } from './trace.ts';

/** Everything that one seed runs. */
export class World {
  readonly timeline = new Timeline();
  readonly trace = new Trace(this.timeline);
  readonly chance: Chance;
  readonly database: Database;
  readonly oracle: Oracle;
  readonly isCluster: boolean;
  /** Leading only saves work, so two leaders must be harmless. */
  readonly bothLead: boolean;
  readonly servers: Server[];
  /** Clones included. */
  readonly hosts: Host[] = [];
  readonly wires: Wire[] = [];
  /** No server may start meanwhile. */
  isRestoring = false;

  constructor(seed: number, image: Buffer) {
    this.chance = new Chance(seed);
    this.isCluster = this.chance.odds(0.35);
    this.bothLead = this.chance.odds(0.4);
    this.servers = (this.isCluster ? ['server-a', 'server-b'] : ['server']).map((name) => new Server(this, name));
    this.database = new Database(this, image);
    this.oracle = new Oracle(this);
  }
}
