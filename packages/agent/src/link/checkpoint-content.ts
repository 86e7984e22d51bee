import type { JsonObject } from '@trueup/shared/json';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { AgentReport, Checkpoint, Operation, PolicyReport } from '@trueup/shared/protocol/report';

export interface Packages {
  /** The SHA-256 of the canonical JSON of `versions`. */
  digest: string;
  versions: Record<string, string>;
}

/** What a host has to tell at one moment. A part that has not changed is the same object as before. */
export interface Snapshot {
  agent: AgentReport;
  policies: PolicyReport[];
  facts: JsonObject;
  packages: Packages | undefined;
}

export type CheckpointContent = Omit<Checkpoint, 'type' | 'epoch' | 'connection' | 'seq'>;

/** What the server lacks, or undefined if nothing. With no `acknowledged` snapshot, that is everything. */
export function checkpointContent(
  acknowledged: Snapshot | undefined,
  now: Snapshot,
  operations: Operation[],
  storedPackagesDigest: string | undefined,
): CheckpointContent | undefined {
  const { agent, facts } = now;
  const packages = now.packages?.digest === storedPackagesDigest ? undefined : now.packages?.versions;
  if (!acknowledged) return { full: true, agent, policies: now.policies, removed: [], operations, facts, packages };

  const known = new Set(acknowledged.policies);
  const kept = new Set(now.policies.map(policyKey));
  const delta = {
    full: false,
    agent,
    policies: now.policies.filter((report) => !known.has(report)),
    removed: acknowledged.policies
      .filter((report) => !kept.has(policyKey(report)))
      .map(({ namespace, policy }) => ({ namespace, policy })),
    operations,
    facts: facts === acknowledged.facts ? undefined : facts,
    packages,
  };
  const hasNews = delta.policies.length + delta.removed.length + operations.length > 0 || delta.facts || packages;
  return hasNews || JSON.stringify(agent) !== JSON.stringify(acknowledged.agent) ? delta : undefined;
}
