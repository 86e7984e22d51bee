import { auditReads, auditWrites } from './audit.ts';
import { blobReads, blobWrites } from './blobs.ts';
import { eventReads } from './events.ts';
import { blockedReads, blockedWrites } from './hosts/blocked.ts';
import { decommissionReads, decommissionWrites } from './hosts/decommissions.ts';
import { dirtyReads, dirtyWrites } from './hosts/dirty.ts';
import { drainReads, drainWrites } from './hosts/drains.ts';
import { valueReads, valueWrites } from './hosts/host-values.ts';
import { hostReads, hostWrites } from './hosts/hosts.ts';
import { inventoryReads, inventoryWrites } from './hosts/inventory.ts';
import { operationReads, operationWrites } from './hosts/operations.ts';
import { rebootReads } from './hosts/reboots.ts';
import { renderedReads, renderedWrites } from './hosts/rendered.ts';
import { layerReads, layerWrites } from './layers.ts';
import { namespaceReads, namespaceWrites } from './namespaces.ts';
import { planReads, planWrites } from './plans.ts';
import { retentionReads, retentionWrites } from './retention.ts';
import { revisionReads, revisionWrites } from './revisions.ts';
import { rolloutReads, rolloutWrites } from './rollouts.ts';
import { runReads, runWrites } from './runs.ts';
import { secretReads, secretWrites } from './secrets.ts';
import { serverReads, serverWrites } from './servers.ts';
import { settingReads, settingWrites } from './settings.ts';
import type { Database } from './tables.ts';
import { apiTokenReads, apiTokenWrites, joinTokenReads, joinTokenWrites } from './tokens.ts';
import { webhookReads, webhookWrites } from './webhooks.ts';
import { Write } from './write.ts';

/** Each repository has the SQL of a group of tables: what reads them, and what writes them. */
const repositories = {
  // Hosts, what they are assigned and what they report.
  hosts: [hostReads, hostWrites],
  dirty: [dirtyReads, dirtyWrites],
  drains: [drainReads, drainWrites],
  inventory: [inventoryReads, inventoryWrites],
  values: [valueReads, valueWrites],
  layers: [layerReads, layerWrites],
  operations: [operationReads, operationWrites],
  blocked: [blockedReads, blockedWrites],
  decommissions: [decommissionReads, decommissionWrites],
  reboots: [rebootReads, () => ({})],
  rendered: [renderedReads, renderedWrites],

  // What operators declare, and the servers' own records.
  apiTokens: [apiTokenReads, apiTokenWrites],
  audit: [auditReads, auditWrites],
  blobs: [blobReads, blobWrites],
  eventLog: [eventReads, () => ({})],
  joinTokens: [joinTokenReads, joinTokenWrites],
  namespaces: [namespaceReads, namespaceWrites],
  plans: [planReads, planWrites],
  retention: [retentionReads, retentionWrites],
  revisions: [revisionReads, revisionWrites],
  rollouts: [rolloutReads, rolloutWrites],
  runs: [runReads, runWrites],
  secrets: [secretReads, secretWrites],
  servers: [serverReads, serverWrites],
  settings: [settingReads, settingWrites],
  webhooks: [webhookReads, webhookWrites],
} as const;

type Repositories = typeof repositories;
export type RepositoryName = keyof Repositories;

/** The read halves of these repositories. Both the store and a transaction have them. */
export type Reads<Names extends RepositoryName> = { readonly [Name in Names]: ReturnType<Repositories[Name][0]> };
type Writes<Names extends RepositoryName> = { readonly [Name in Names]: ReturnType<Repositories[Name][1]> };

/** A transaction that may read and write these repositories. */
export type Tx<Names extends RepositoryName> = Reads<Names> & Writes<Names> & Pick<Write, 'now' | 'events' | 'hint'>;

export const AllReads = class {
  constructor(db: Database) {
    for (const [name, [reads]] of Object.entries(repositories)) Object.assign(this, { [name]: reads(db) });
  }
} as new (
  db: Database,
) => Reads<RepositoryName>;

export type Transaction = Write & Tx<RepositoryName>;
export const Transaction = class extends Write {} as new (db: Database, now: number) => Transaction;

// A transaction builds a repository when it first uses it.
for (const [name, [reads, writes]] of Object.entries(repositories)) {
  Object.defineProperty(Transaction.prototype, name, {
    get(this: Write) {
      const value = { ...reads(this.db), ...writes(this) };
      Object.defineProperty(this, name, { value });
      return value;
    },
  });
}
