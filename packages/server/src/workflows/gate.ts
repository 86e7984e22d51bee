import type { Plan } from '@trueup/shared/api/changes';
import { compareText } from '@trueup/shared/json';
import { type SqlBool, sql } from 'kysely';
import { digestsOf } from '../catalogs/issue.ts';
import { chosen, type Slot } from '../catalogs/settle.ts';
import { type Host, isMember } from '../hosts/host.ts';
import { chunks } from '../store/chunks.ts';
import { hasMark, hostNames, marks, readHosts } from '../store/hosts.ts';
import type { Revision } from '../store/namespaces.ts';
import { type Candidate, CompilePass } from './compile-pass.ts';
import type { Core, Question } from './core.ts';
import { decide } from './decide.ts';

export type Findings = Pick<Plan, 'hosts' | 'failures' | 'offline' | 'ahead' | 'blocked'>;

export interface GateOptions {
  hostTimeoutMs: number;
  onProgress?(done: number, total: number): void;
  /** Aborts when nobody waits for the result any more. */
  signal?: AbortSignal;
}

/** What a host would hold of the candidate's namespace. `slots` is empty if that namespace has nothing for it. */
export interface Prospect {
  host: Host;
  slots: Slot[];
}

/** A host bears the mark of each namespace that reaches it, unless its catalog is still to be decided. */
export function hostsConcerned(core: Core, namespace: string): Promise<string[]> {
  return hostNames(core.store.db, sql<SqlBool>`dirty_since > 0 or ${hasMark(marks.namespace(namespace))}`);
}

/** Compiles a batch at a time, so that the first hosts are asked while the last are not yet compiled. */
export async function* prospects(core: Core, candidate: Candidate, names: string[]): AsyncGenerator<Prospect> {
  for (const some of chunks(names)) {
    const hosts = [...(await readHosts(core.store.db, some)).values()];
    const decisions = await decide(await CompilePass.begin(core, candidate), hosts.filter(isMember));
    for (const { host, decided } of decisions) {
      yield { host, slots: decided.find(({ move }) => move.namespace === candidate.revision.namespace)?.slots ?? [] };
    }
    for (const host of hosts) if (!isMember(host)) yield { host, slots: [] };
  }
}

function previewOf(namespace: string, { host, slots }: Prospect): Question {
  const candidates = slots.flatMap((slot) => {
    const index = chosen(slot)?.index;
    return index ? [{ policy: slot.policy, index }] : [];
  });
  const assigned = digestsOf(host.desired);
  const holds = (digest: string): boolean =>
    assigned.includes(digest) && (host.report?.policies.some((report) => report.digest === digest) ?? false);
  return {
    type: 'preview',
    namespace,
    policies: candidates.map(({ policy, index }) => ({ policy, digest: index.digest })),
    bodies: candidates.filter(({ index }) => !holds(index.digest)).map(({ index }) => index.body),
  };
}

async function examine(
  core: Core,
  namespace: string,
  prospect: Prospect,
  timeoutMs: number,
  found: Findings,
): Promise<void> {
  const { host, slots } = prospect;
  const { name } = host;
  for (const { policy, error, obstacle } of slots) {
    if (error !== undefined) found.failures.push({ host: name, reason: 'compile', message: `${policy}: ${error}` });
    else if (obstacle) found.blocked.push({ host: name, policy, reason: obstacle.reason });
  }
  if (host.ahead) return void found.ahead.push(name);
  if (host.server === null) return void found.offline.push(name);
  if (slots.some(({ error }) => error !== undefined) && slots.every((slot) => !chosen(slot))) return;

  const result = await core.channel.ask(host, previewOf(namespace, prospect), timeoutMs);
  if ('failure' in result)
    return void found.failures.push({ host: name, reason: result.failure, message: result.message });
  if (result.answer.type !== 'previewed') return;
  const { changes, drift, failures } = result.answer.preview;
  const ours = (each: { namespace: string }): boolean => each.namespace === namespace;
  const problems = failures
    .filter(ours)
    .map(({ resource, message }) => (message.startsWith(resource) ? message : `${resource}: ${message}`));
  if (problems.length > 0) found.failures.push({ host: name, reason: 'resource', message: problems.join('\n') });
  const findings = { name, changes: changes.filter(ours), drift: drift.filter(ours) };
  // A host that failed and has nothing else to say must not read as one with nothing to change.
  const failed = problems.length > 0 || slots.some(({ error }) => error !== undefined);
  if (!failed || findings.changes.length + findings.drift.length > 0) found.hosts.push(findings);
}

/** One entry for each broken host: the first reason, and all that it has to say. */
function mergeFailures(failures: Findings['failures']): Findings['failures'] {
  const byHost = new Map<string, Findings['failures'][number]>();
  for (const failure of failures) {
    const first = byHost.get(failure.host);
    byHost.set(failure.host, first ? { ...first, message: `${first.message}\n${failure.message}` } : failure);
  }
  return [...byHost.values()];
}

/** Asks every host that the namespace concerns what the candidate would change there, and what has drifted. */
export async function runGate(core: Core, revision: Revision, options: GateOptions): Promise<Findings> {
  const endTimer = core.metrics.gateSeconds.startTimer();
  const names = await hostsConcerned(core, revision.namespace);
  const queue = prospects(core, { revision, withhold: true }, names);
  const found: Findings = { hosts: [], failures: [], offline: [], ahead: [], blocked: [] };
  let done = 0;
  const slot = async (): Promise<void> => {
    for (let next = await queue.next(); !next.done; next = await queue.next()) {
      options.signal?.throwIfAborted();
      if (next.value.slots.length > 0)
        await examine(core, revision.namespace, next.value, options.hostTimeoutMs, found);
      options.onProgress?.(++done, names.length);
    }
  };
  await Promise.all(Array.from({ length: Math.min(core.tuning.gateWindow, names.length) }, slot));
  endTimer();

  // The sorts are stable, and each host's own entries were added in a fixed order.
  return {
    hosts: found.hosts.sort((a, b) => compareText(a.name, b.name)),
    failures: mergeFailures(found.failures).sort((a, b) => compareText(a.host, b.host)),
    offline: found.offline.sort(),
    ahead: found.ahead.sort(),
    blocked: found.blocked.sort((a, b) => compareText(a.host, b.host)),
  };
}
