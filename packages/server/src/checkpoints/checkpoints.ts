import { sha256 } from '@trueup/shared/digest';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Checkpoint } from '@trueup/shared/protocol/report';
import type { Core } from '../core.ts';
import { type Host, holdingOf } from '../model/host.ts';
import { standingOf } from '../model/host-state.ts';
import { markForeignAhead } from '../sessions/lost-history.ts';
import { selectInChunks } from '../store/chunks.ts';
import { markConditionsStale } from '../store/conditions.ts';
import { HostEdit } from '../store/host-edit.ts';
import { writeValue } from '../store/host-values.ts';
import { type HostOperation, storeOperations } from '../store/operations.ts';
import { upsert } from '../store/rows.ts';
import type { Transaction } from '../store/store.ts';
import type { Tables } from '../store/tables.ts';
import { operationEvents, reportEvents } from './checkpoint-events.ts';
import { fitReport } from './fit-report.ts';
import { fold } from './fold.ts';
import { judge, type Verdict } from './judge.ts';

export interface Incoming {
  host: string;
  checkpoint: Checkpoint;
  /** What its connection has had acknowledged. A store with less has failed over, and the host must start anew. */
  storedSeq?: number;
}

/** What an accepted checkpoint took. */
export interface Cost {
  /** The size of the host's report after it. */
  reportChars: number;
  rows: number;
}

export interface Recorded {
  verdict: Verdict;
  cost?: Cost;
}

/** Setting a store value takes queries of its own, where other operations share one. */
const rowsPerValue = 100;

interface Accepted {
  host: Host;
  checkpoint: Checkpoint;
  recorded: Recorded;
}

async function storeInventory(tx: Transaction, hosts: HostEdit, accepted: Accepted[]): Promise<void> {
  const facts = new Map<string, Tables['host_facts']>();
  const packages = new Map<string, Tables['host_packages']>();
  for (const { host, checkpoint } of accepted) {
    if (checkpoint.packages) {
      const text = canonicalJson(checkpoint.packages);
      host.packagesDigest = sha256(text);
      packages.set(host.name, { host: host.name, packages: text });
    }
    const text = checkpoint.facts && canonicalJson(checkpoint.facts);
    if (text === undefined || sha256(text) === host.factsDigest) continue;
    host.factsDigest = sha256(text);
    facts.set(host.name, { host: host.name, facts: text });
    hosts.markFleetChanged(host);
  }
  await upsert(tx.db, 'host_facts', ['host'], [...facts.values()]);
  await upsert(tx.db, 'host_packages', ['host'], [...packages.values()]);
}

/** Each `welcome` lists them all, so they are bounded. Past that, only the host's own journal remembers. */
async function storeRanOnce(tx: Transaction, rows: Tables['ran_once'][]): Promise<void> {
  const full = await selectInChunks([...new Set(rows.map(({ host }) => host))], (hosts) =>
    tx.db
      .selectFrom('ran_once')
      .select('host')
      .where('host', 'in', hosts)
      .groupBy('host')
      .having(({ fn }) => fn.countAll(), '>=', limits.storedCommands)
      .execute(),
  );
  const kept = rows.filter((row) => !full.some(({ host }) => host === row.host));
  await upsert(tx.db, 'ran_once', ['host', 'once'], kept);
}

/** What an operation leaves behind besides itself. It is done once, when the operation is first stored. */
async function storeEffects(core: Core, tx: Transaction, hosts: HostEdit, stored: HostOperation[]): Promise<void> {
  const ranOnce = new Map<string, Tables['ran_once']>();
  const byHost = new Map<string, HostOperation['operation'][]>();
  const remembers = stored.some(({ operation }) => operation.remember);
  const namespaces = new Set(remembers ? (await tx.namespaces.list()).map(({ name }) => name) : []);
  for (const { host, operation } of stored) {
    const { once, outcome, remember, namespace } = operation;
    core.metrics.operations.inc({ outcome });
    if (!byHost.get(host)?.push(operation)) byHost.set(host, [operation]);
    if (once && (outcome === 'succeeded' || outcome === 'unknown'))
      ranOnce.set(`${host}/${once}`, { host, once, outcome });
    if (!remember || (!holdingOf(hosts.get(host), namespace) && !hosts.get(host).ahead)) continue;
    if (!namespaces.has(namespace)) continue;
    const { key, value, sensitive = false } = remember;
    const result = await writeValue(tx, core.vault, { host, namespace, key, value, sensitive });
    if (result === 'written') hosts.markDirty(hosts.get(host));
    if (result === 'full')
      tx.events.push({
        type: 'host.refusal',
        host,
        namespace,
        message: `The store is full, so "${key}" was not kept.`,
      });
  }
  await storeRanOnce(tx, [...ranOnce.values()]);
  for (const [host, operations] of byHost) for (const event of operationEvents(host, operations)) tx.events.push(event);
}

function timeConvergence({ metrics }: Core, host: Host, now: number): void {
  if (host.issuedAt === undefined || standingOf(host).state !== 'converged') return;
  metrics.convergenceSeconds.observe(Math.max(0, now - Math.max(host.issuedAt, host.since ?? 0)) / 1000);
  host.issuedAt = undefined;
}

async function recordAll(core: Core, tx: Transaction, hosts: HostEdit, incoming: Incoming[]): Promise<Recorded[]> {
  const accepted: Accepted[] = [];
  const verdicts = incoming.map(({ host: name, checkpoint, storedSeq = 0 }) => {
    const host = hosts.find(name);
    const recorded: Recorded = { verdict: host && host.seq >= storedSeq ? judge(host, checkpoint) : 'stale' };
    if (host && recorded.verdict === 'accept') {
      host.seq = checkpoint.seq;
      accepted.push({ host, checkpoint, recorded });
    }
    return recorded;
  });
  await markForeignAhead(
    tx,
    accepted.map(({ host, checkpoint }) => ({ host, held: checkpoint.agent.catalog })),
  );
  for (const { host, checkpoint, recorded } of accepted) {
    const events = reportEvents(host.name, host.report, checkpoint.policies);
    for (const event of events) tx.events.push(event);
    const { report, chars } = fitReport(fold(host.report, checkpoint));
    host.report = report;
    const rows = checkpoint.operations.reduce(
      (sum, { remember }) => sum + (remember ? rowsPerValue : 1),
      events.length,
    );
    recorded.cost = { reportChars: chars, rows };
    timeConvergence(core, host, tx.now);
  }
  await storeInventory(tx, hosts, accepted);
  const operations = accepted.flatMap(({ host, checkpoint }) =>
    checkpoint.operations.map((operation) => ({ host: host.name, operation })),
  );
  await storeEffects(core, tx, hosts, await storeOperations(tx, operations));
  await markConditionsStale(tx, [...new Set(accepted.flatMap(({ checkpoint }) => checkpoint.policies.map(policyKey)))]);
  return verdicts;
}

/** Judges and stores many hosts' checkpoints in one commit. Only after it is durable may they be acknowledged. */
export async function recordCheckpoints(core: Core, incoming: Incoming[]): Promise<Recorded[]> {
  const verdicts = await core.store.write((tx) =>
    HostEdit.run(
      tx,
      incoming.map(({ host }) => host),
      (hosts) => recordAll(core, tx, hosts, incoming),
    ),
  );
  for (const { verdict } of verdicts) core.metrics.checkpoints.inc({ verdict });
  return verdicts;
}
