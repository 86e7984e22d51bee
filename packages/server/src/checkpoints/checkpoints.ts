// A checkpoint is an agent's numbered report on its policies and finished operations. The gateway collects those of
// many hosts, and they share one commit. Each is judged against its host's position (judge.ts), so that a repeated or
// late one changes nothing. An accepted one is merged into the host's report (next-report.ts), and its facts,
// operations and events are stored with it. The agent keeps its operations until it is told that the commit is durable.

import { sha256 } from '@trueup/shared/digest';
import { groupBy } from '@trueup/shared/group-by';
import { canonicalJson } from '@trueup/shared/json';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Checkpoint } from '@trueup/shared/protocol/report';
import type { Metrics } from '../common/metrics.ts';
import type { Vault } from '../common/vault.ts';
import { markForeignAhead } from '../hosts/ahead.ts';
import { type HostSummary, placementOf } from '../model/host.ts';
import { stateOf } from '../model/host-state.ts';
import { followReboot } from '../model/reboots.ts';
import { summaryOf } from '../model/updates.ts';
import type { HostEdit } from '../store/hosts/host-edit.ts';
import type { HostOperation, RanOnce } from '../store/hosts/operations.ts';
import type { StoreOf, Tx } from '../store/store.ts';
import type { Tables } from '../store/tables.ts';
import { operationEvents, reportEvents } from './checkpoint-events.ts';
import { judge, type Verdict } from './judge.ts';
import { nextReport } from './next-report.ts';

type Repositories = 'hosts' | 'inventory' | 'operations' | 'values' | 'namespaces' | 'blocked';

export interface CheckpointDeps {
  store: StoreOf<Repositories>;
  vault: Vault;
  metrics: Pick<Metrics, 'checkpoints' | 'operations' | 'convergenceSeconds'>;
}

export interface Incoming {
  host: string;
  checkpoint: Checkpoint;
  /** The last `seq` acknowledged on this connection. If the store's is lower, a failover lost it, and the host must reconnect. */
  storedSeq?: number;
}

/** What an accepted checkpoint cost, which counts against its host's rates. */
export interface Cost {
  /** The size of the host's report after it. */
  reportChars: number;
  rows: number;
}

export interface Recorded {
  verdict: Verdict;
  cost?: Cost;
  /** The id of the reboot that it announced, if that may go ahead. */
  reboot?: string;
}

/** Setting a store value takes queries of its own, where other operations share one. */
const rowsPerValue = 100;

interface Accepted {
  host: HostSummary;
  checkpoint: Checkpoint;
  recorded: Recorded;
}

async function storeInventory(tx: Tx<Repositories>, hosts: HostEdit<HostSummary>, accepted: Accepted[]): Promise<void> {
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
  await tx.inventory.setFacts([...facts.values()]);
  await tx.inventory.setPackages([...packages.values()]);
}

/** No catalog depends on these, so no host is marked. */
async function storeUpdates(tx: Tx<Repositories>, accepted: Accepted[]): Promise<void> {
  const rows = new Map<string, Tables['host_updates']>();
  for (const { host, checkpoint } of accepted) {
    const { updates, full } = checkpoint;
    if (!updates) {
      if (full) host.updates = undefined;
      continue;
    }
    const record = JSON.stringify(updates);
    if (sha256(record) === host.updates?.digest) continue;
    host.updates = { summary: summaryOf(updates), digest: sha256(record) };
    rows.set(host.name, { host: host.name, record });
  }
  await tx.inventory.setUpdates([...rows.values()]);
}

/** Stores the run-once memory, store values and events of operations. Only new ones get here, so each acts once. */
async function storeEffects(
  deps: CheckpointDeps,
  tx: Tx<Repositories>,
  hosts: HostEdit<HostSummary>,
  stored: HostOperation[],
): Promise<void> {
  const ranOnce = new Map<string, RanOnce>();
  const remembers = stored.some(({ operation }) => operation.remember);
  const namespaces = new Set(remembers ? (await tx.namespaces.list()).map(({ name }) => name) : []);
  for (const { host, operation } of stored) {
    const { once, outcome, remember, namespace } = operation;
    deps.metrics.operations.inc({ outcome });
    if (once && (outcome === 'succeeded' || outcome === 'unknown'))
      ranOnce.set(`${host}/${once}`, { host, once, outcome });
    if (!remember || (!placementOf(hosts.get(host), namespace) && !hosts.get(host).ahead)) continue;
    if (!namespaces.has(namespace)) continue;
    const { key, value, sensitive = false } = remember;
    const result = await tx.values.set(deps.vault, { host, namespace, key, value, sensitive });
    if (result === 'written') hosts.markDirty(hosts.get(host));
    if (result === 'full')
      tx.events.push({
        type: 'host.refusal',
        host,
        namespace,
        message: `The store is full, so "${key}" was not kept.`,
      });
  }
  await tx.operations.addRanOnce([...ranOnce.values()]);
  for (const [host, ofHost] of groupBy(stored, ({ host }) => host)) {
    for (const event of operationEvents(
      host,
      ofHost.map(({ operation }) => operation),
    ))
      tx.events.push(event);
  }
}

function timeConvergence({ metrics }: CheckpointDeps, host: HostSummary, now: number): void {
  if (host.issuedAt === undefined || stateOf(host).state !== 'converged') return;
  metrics.convergenceSeconds.observe(Math.max(0, now - Math.max(host.issuedAt, host.since ?? 0)) / 1000);
  host.issuedAt = undefined;
}

async function recordAll(
  deps: CheckpointDeps,
  tx: Tx<Repositories>,
  hosts: HostEdit<HostSummary>,
  incoming: Incoming[],
): Promise<Recorded[]> {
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
    accepted.map(({ host, checkpoint }) => ({ host, catalog: checkpoint.agent.catalog })),
  );
  const reports = await hosts.loadReports(accepted.map(({ host }) => host.name));
  for (const { host, checkpoint, recorded } of accepted) {
    const events = reportEvents(host.name, host.report, checkpoint.policies);
    for (const event of events) tx.events.push(event);
    const { agent, policies, chars } = nextReport(reports.of(host.name), checkpoint);
    const before = host.report?.agent;
    reports.set(host.name, agent, policies);
    recorded.reboot = followReboot(host, before, tx.now);
    const rows = checkpoint.operations.reduce(
      (sum, { remember }) => sum + (remember ? rowsPerValue : 1),
      events.length + checkpoint.policies.length,
    );
    recorded.cost = { reportChars: chars, rows };
    timeConvergence(deps, host, tx.now);
  }
  await storeInventory(tx, hosts, accepted);
  await storeUpdates(tx, accepted);
  const operations = accepted.flatMap(({ host, checkpoint }) =>
    checkpoint.operations.map((operation) => ({ host: host.name, operation })),
  );
  await storeEffects(deps, tx, hosts, await tx.operations.add(operations));
  await tx.blocked.markStale([...new Set(accepted.flatMap(({ checkpoint }) => checkpoint.policies.map(policyKey)))]);
  return verdicts;
}

/** Judges and stores many hosts' checkpoints in one commit. Only after it is durable may they be acknowledged. */
export async function recordCheckpoints(deps: CheckpointDeps, incoming: Incoming[]): Promise<Recorded[]> {
  const verdicts = await deps.store.write((tx) =>
    tx.hosts.editSummaries(
      incoming.map(({ host }) => host),
      (hosts) => recordAll(deps, tx, hosts, incoming),
    ),
  );
  for (const { verdict } of verdicts) deps.metrics.checkpoints.inc({ verdict });
  return verdicts;
}
