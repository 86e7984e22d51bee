import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { sha256 } from '@trueup/shared/digest';
import type { JsonObject } from '@trueup/shared/json';
import type { Catalog, RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import { expect, onTestFinished } from 'vitest';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import type { Enforcer, FetchedPolicy } from './enforcer.ts';
import { openMachineEngine } from './real-machine.ts';

type Extras = Partial<Omit<Resource, 'spec'>>;

export const resource = (type: string, name: string, spec: JsonObject = {}, extras: Extras = {}): Resource => ({
  id: `${type}:${name}`,
  type,
  name,
  spec,
  ...extras,
});

export const file = (name: string, content: string, extras?: Extras) => resource('file', name, { content }, extras);

/** A command that adds a line to /runs/NAME each time that it runs. */
export const counted = (name: string, spec: JsonObject = {}, extras?: Extras) =>
  resource('exec', name, { command: `mkdir -p runs; echo >> runs/${name}`, ...spec }, extras);

export const handler = (name: string, extras?: Extras) => counted(name, { on_notify: true }, extras);

export const policy = (name: string, resources: Resource[], rest: Partial<RenderedPolicy> = {}): RenderedPolicy => ({
  namespace: 'default',
  name,
  enforce: true,
  resources,
  blobs: [],
  ...rest,
});

export function fetched(policy: RenderedPolicy): FetchedPolicy {
  const body = JSON.stringify(policy);
  return { digest: sha256(body), body, policy };
}

/** Issues catalogs as a server would: a resource's version moves only when the resource changes. */
export function catalogSource() {
  let version = 0;
  let known = new Map<string, { text: string; version: number }>();
  const revisions = new Map<string, number>();
  let last: Partial<Catalog> = {};
  return (policies: RenderedPolicy[], event?: 'retry' | 'rollback' | Partial<Catalog>): [Catalog, FetchedPolicy[]] => {
    version++;
    const before = known;
    known = new Map();
    const bodies = policies.map(fetched);
    const entries = bodies.map(({ digest, policy }) => {
      const changed: Record<string, number> = {};
      for (const each of policy.resources) {
        const key = `${policy.namespace}/${policy.name} ${each.id}`;
        const text = JSON.stringify(each.spec);
        const old = before.get(key);
        changed[each.id] = old?.text === text ? old.version : version;
        known.set(key, { text, version: changed[each.id] });
      }
      const revision = revisions.get(digest) ?? version;
      revisions.set(digest, revision);
      return { namespace: policy.namespace, policy: policy.name, revision, digest, since: 1, changed };
    });
    if (event === 'retry') last = { ...last, retryAt: version };
    if (event === 'rollback') last = { ...last, rollbacks: [{ namespace: 'default', version }] };
    const own = typeof event === 'object' ? event : {};
    const catalog = { version, id: `c${version}`, policies: entries, holds: [], retryAt: 0, rollbacks: [] };
    return [{ ...catalog, ...last, ...own }, bodies];
  };
}

export const statusesOf = (engine: Enforcer) =>
  Object.fromEntries(engine.policyReports().map((report) => [report.policy, report.status]));

export const troublesOf = (engine: Enforcer) =>
  Object.fromEntries(engine.policyReports().flatMap((report) => report.resources.map((it) => [it.id, it.status])));

export const operationsOf = (engine: Enforcer) =>
  engine.unacknowledged(1e6).map(({ resource, cause, outcome }) => `${resource} ${cause} ${outcome}`);

export function rootedFolders() {
  const home = temporaryFolder();
  const root = path.join(home, 'root');
  mkdirSync(root);
  const real = (name: string) => path.join(root, name);
  const read = (name: string) => (existsSync(real(name)) ? readFileSync(real(name), 'utf8') : undefined);
  return {
    home,
    root,
    stateDir: path.join(home, 'state'),
    real,
    read,
    runsOf: (name: string) => read(`/runs/${name}`)?.length ?? 0,
    write(name: string, content: string) {
      mkdirSync(path.dirname(real(name)), { recursive: true });
      writeFileSync(real(name), content);
    },
  };
}

/** The real engine, with the real providers, disk and watcher, under a root of its own. */
export async function startHost() {
  const folders = rootedFolders();
  const logged: string[] = [];
  const write = (fields: object, message: string) => void logged.push(`${message} ${JSON.stringify(fields)}`);
  const log = { debug: write, info: write, warn: write, error: write };
  const open = async () => {
    const opened = await openMachineEngine({ stateDir: folders.stateDir, root: folders.root, log });
    opened.engine.offline();
    return opened;
  };
  const issue = catalogSource();
  const host = {
    ...folders,
    ...(await open()),
    logged,
    issue,
    /** Resolves when everything was tried, and forgets the operations from before. */
    async apply(policies: RenderedPolicy[], event?: Parameters<typeof issue>[1]) {
      host.forgetOperations();
      const [catalog, bodies] = issue(policies, event);
      await host.engine.take(catalog, bodies);
      await expect.poll(() => host.engine.agentReport().appliedVersion, { interval: 5 }).toBe(catalog.version);
    },
    async restart(meanwhile?: () => void) {
      await host.engine.stop();
      meanwhile?.();
      Object.assign(host, await open());
    },
    forgetOperations: () => host.engine.acknowledge(host.engine.unacknowledged(1e6).map(({ id }) => id)),
    operations: () => operationsOf(host.engine),
    statuses: () => statusesOf(host.engine),
    troubles: () => troublesOf(host.engine),
    preview: (policies: RenderedPolicy[]) => host.engine.preview('default', policies.map(fetched)),
    reads: (name: string, content: string | undefined) =>
      expect.poll(() => host.read(name), { interval: 2 }).toBe(content),
  };
  onTestFinished(() => host.engine.stop());
  return host;
}
