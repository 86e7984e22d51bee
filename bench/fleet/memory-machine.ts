import { randomUUID } from 'node:crypto';
import type { Enforcer, FetchedPolicy } from '@trueup/agent/engine/enforcer';
import type { Catalog, RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import type { IdentifiedHold } from '@trueup/shared/protocol/holds';
import type { AgentReport, Change, Operation, PolicyReport, Preview } from '@trueup/shared/protocol/report';
import { MemoryRuns } from './memory-runs.ts';

interface HeldFile {
  content: unknown;
  mode: unknown;
}

const sameFile = (a: Partial<HeldFile> | undefined, b: Partial<HeldFile>): boolean =>
  a !== undefined && a.content === b.content && a.mode === b.mode;

/** Thousands of machines share one heap, so they share the resources that are equal too. */
const commonResources = new Map<string, Resource>();

function common(resource: Resource): Resource {
  const known = commonResources.get(resource.id);
  if (known && sameFile(known.spec, resource.spec)) return known;
  commonResources.set(resource.id, resource);
  return resource;
}

/** A machine whose files are entries of a map. It knows one resource type, and needs no journal. */
export class MemoryMachine implements Enforcer {
  readonly files = new Map<string, Partial<HeldFile>>();
  readonly runs = new MemoryRuns(() => this.#changed());
  #epoch = 0;
  #policies = new Map<string, RenderedPolicy>();
  #agent: AgentReport = { appliedVersion: 0, holds: [], problems: [] };
  #reports: PolicyReport[] = [];
  #operations: Operation[] = [];
  #changed = (): void => {};

  constructor(readonly types: Record<string, number>) {}

  epoch(): number {
    return this.#epoch;
  }

  async welcomed({ epoch }: { epoch: number }): Promise<void> {
    this.#epoch = epoch;
  }

  policy(digest: string): RenderedPolicy | undefined {
    return this.#policies.get(digest);
  }

  async take({ version, id, policies }: Catalog, fetched: FetchedPolicy[]): Promise<boolean> {
    if (version <= this.#agent.appliedVersion) return false;
    const known = this.#policies;
    for (const { digest, policy } of fetched) known.set(digest, { ...policy, resources: policy.resources.map(common) });
    this.#policies = new Map([...known].filter(([digest]) => policies.some((entry) => entry.digest === digest)));
    this.#enforce(version, 'catalog');
    this.#agent = { ...this.#agent, catalog: { version, id }, appliedVersion: version };
    this.#reports = policies.map(({ namespace, policy, revision, digest }) => ({
      namespace,
      policy,
      revision,
      digest,
      appliedVersion: version,
      status: 'converged',
      resources: [],
    }));
    this.#changed();
    return true;
  }

  async preview(_namespace: string, candidate: FetchedPolicy[]): Promise<Preview> {
    const changesTo = (policy: RenderedPolicy): Change[] =>
      this.#differing(policy).map((resource) => this.#changeOf(policy, resource));
    const changes = candidate.flatMap(({ policy }) => changesTo(policy));
    return { changes, drift: [...this.#policies.values()].flatMap(changesTo), failures: [] };
  }

  async checkNow(): Promise<void> {
    this.#enforce(this.#agent.appliedVersion, 'drift');
    this.#changed();
  }

  agentReport(): AgentReport {
    return this.#agent;
  }

  rebootAnswered(): void {}

  runningCommands(): never[] {
    return [];
  }

  policyReports(): PolicyReport[] {
    return this.#reports;
  }

  unacknowledged(limit: number): Operation[] {
    return this.#operations.slice(0, limit);
  }

  acknowledge(ids: string[]): void {
    this.#operations = this.#operations.filter(({ id }) => !ids.includes(id));
  }

  onChange(listener: () => void): void {
    this.#changed = listener;
  }

  awaitingConfirmation(): undefined {}
  confirm(): void {}
  offline(): void {}
  pulled(): void {}
  expect(): void {}
  serverHolds = (): IdentifiedHold[] => [];
  async setHolds(): Promise<void> {}
  async stop(): Promise<void> {}

  #differing({ resources }: RenderedPolicy): Resource[] {
    return resources.filter(({ name, spec }) => !sameFile(this.files.get(name), spec));
  }

  #changeOf({ namespace, name: policy }: RenderedPolicy, { id, name, spec }: Resource): Change {
    const before = this.files.get(name);
    const diff = `--- ${name}\n+++ ${name}\n${before ? `-${before.content}` : ''}+${spec.content}`;
    return { namespace, policy, resource: id, action: before ? 'update' : 'create', diff };
  }

  #enforce(version: number, cause: Operation['cause']): void {
    for (const policy of this.#policies.values()) {
      for (const resource of this.#differing(policy)) {
        const change = this.#changeOf(policy, resource);
        this.files.set(resource.name, resource.spec);
        const id = randomUUID().replaceAll('-', '');
        this.#operations.push({ id, version, cause, outcome: 'succeeded', at: Date.now(), ...change });
      }
    }
  }
}
