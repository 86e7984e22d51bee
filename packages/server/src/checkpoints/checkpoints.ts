import { sha256 } from '@trueup/shared/digest';
import { groupBy } from '@trueup/shared/group-by';
import { canonicalJson } from '@trueup/shared/json';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Checkpoint } from '@trueup/shared/protocol/report';
import type { Core } from '../core.ts';
import { type HostSummary, holdingOf } from '../model/host.ts';
import { standingOf } from '../model/host-state.ts';
import { markForeignAhead } from '../sessions/lost-history.ts';
import type { HostEdit } from '../store/host-edit.ts';
import type { HostOperation, RanOnce } from '../store/operations.ts';
import type { Transaction } from '../store/store.ts';
import type { Tables } from '../store/tables.ts';
import { operationEvents, reportEvents } from './checkpoint-events.ts';
import { judge, type Verdict } from './judge.ts';
import { nextReport } from './next-report.ts';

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
  host: HostSummary;
  checkpoint: Checkpoint;
  recorded: Recorded;
}

async function storeInventory(tx: Transaction, hosts: HostEdit<HostSummary>, accepted: Accepted[]): Promise<void> {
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

/** What an operation leaves behind besides itself. It is done once, when the operation is first stored. */
async function storeEffects(
  core: Core,
  tx: Transaction,
  hosts: HostEdit<HostSummary>,
  stored: HostOperation[],
): Promise<void> {
  const ranOnce = new Map<string, RanOnce>();
  const remembers = stored.some(({ operation }) => operation.remember);
  const namespaces = new Set(remembers ? (await tx.namespaces.list()).map(({ name }) => name) : []);
  for (const { host, operation } of stored) {
    const { once, outcome, remember, namespace } = operation;
    core.metrics.operations.inc({ outcome });
    if (once && (outcome === 'succeeded' || outcome === 'unknown'))
      ranOnce.set(`${host}/${once}`, { host, once, outcome });
    if (!remember || (!holdingOf(hosts.get(host), namespace) && !hosts.get(host).ahead)) continue;
    if (!namespaces.has(namespace)) continue;
    const { key, value, sensitive = false } = remember;
    const result = await tx.values.set(core.vault, { host, namespace, key, value, sensitive });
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

function timeConvergence({ metrics }: Core, host: HostSummary, now: number): void {
  if (host.issuedAt === undefined || standingOf(host).state !== 'converged') return;
  metrics.convergenceSeconds.observe(Math.max(0, now - Math.max(host.issuedAt, host.since ?? 0)) / 1000);
  host.issuedAt = undefined;
}

async function recordAll(
  core: Core,
  tx: Transaction,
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
    accepted.map(({ host, checkpoint }) => ({ host, held: checkpoint.agent.catalog })),
  );
  const reports = await hosts.loadReports(accepted.map(({ host }) => host.name));
  for (const { host, checkpoint, recorded } of accepted) {
    const events = reportEvents(host.name, host.report, checkpoint.policies);
    for (const event of events) tx.events.push(event);
    const { agent, policies, chars } = nextReport(reports.of(host.name), checkpoint);
    reports.set(host.name, agent, policies);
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
  await storeEffects(core, tx, hosts, await tx.operations.add(operations));
  await tx.blocked.markStale([...new Set(accepted.flatMap(({ checkpoint }) => checkpoint.policies.map(policyKey)))]);
  return verdicts;
}

/** Judges and stores many hosts' checkpoints in one commit. Only after it is durable may they be acknowledged. */
export async function recordCheckpoints(core: Core, incoming: Incoming[]): Promise<Recorded[]> {
  const verdicts = await core.store.write((tx) =>
    tx.hosts.editSummaries(
      incoming.map(({ host }) => host),
      (hosts) => recordAll(core, tx, hosts, incoming),
    ),
  );
  for (const { verdict } of verdicts) core.metrics.checkpoints.inc({ verdict });
  return verdicts;
}
