import {
  blockedResources,
  type Departures,
  departuresOf,
  droppedBy,
  isLeaving,
} from '@trueup/language/settle/departures';
import type { Plan } from '@trueup/shared/api/changes';
import { appendOnce } from '@trueup/shared/group-by';
import { compareText } from '@trueup/shared/json';
import type { Change, Preview, ResourceRef } from '@trueup/shared/protocol/report';
import pLimit from 'p-limit';
import type { Metrics } from '../common/metrics.ts';
import { room } from '../compiler/batches.ts';
import { placementOf } from '../model/host.ts';
import { statusOf } from '../model/host-view.ts';
import type { StoredPlan } from '../store/plans.ts';
import type { Revision } from '../store/revisions.ts';
import { HeldBodies } from './held-bodies.ts';
import { type PreviewDeps, previewOn } from './previews.ts';
import { type ProposedCatalog, proposedCatalogs } from './proposed-catalogs.ts';

export type GateDeps = PreviewDeps & {
  metrics: Pick<Metrics, 'gateSeconds'>;
  /** How many hosts are asked at one time. */
  gateWindow: number;
};

export type Findings = Omit<Plan, 'id' | 'warnings' | 'unchanged' | 'limit' | 'rollout'> &
  Required<Pick<StoredPlan, 'converging'>>;

/** While hosts answer. `leaving` has the hosts by policy. */
type Found = Omit<Findings, 'leaving'> & { leaving: Map<string, string[]> };

export interface GateOptions {
  hostTimeoutMs: number;
  onProgress?(done: number, total: number): void;
  /** Aborts when nobody waits for the result any more. */
  signal?: AbortSignal;
}

/** A host that is assigned nothing of the namespace may still keep what a blocked policy wanted. */
function isConcerned(namespace: string, { host, slots }: ProposedCatalog): boolean {
  const { blocked = [], errors = [] } = placementOf(host, namespace) ?? {};
  return slots.length + blocked.length + errors.length > 0;
}

function noteObstacles({ host: { name }, slots, manifest }: ProposedCatalog, found: Found): void {
  for (const slot of slots) {
    const { policy, error, obstacle } = slot;
    if (error !== undefined) found.failures.push({ host: name, reason: 'compile', message: `${policy}: ${error}` });
    else if (obstacle) {
      const { reason } = obstacle;
      found.blocked.push({ host: name, policy, reason, unknown: blockedResources(slot), ...droppedBy(slot, manifest) });
    }
    if (isLeaving(slot)) appendOnce(found.leaving, policy, name);
  }
}

function notePreview({ host: { name }, slots, manifest }: ProposedCatalog, preview: Preview, found: Found): void {
  const { changes, drift, failures } = preview;
  const problems = failures.map(({ resource, message }) =>
    message.startsWith(resource) ? message : `${resource}: ${message}`,
  );
  if (problems.length > 0) found.failures.push({ host: name, reason: 'resource', message: problems.join('\n') });
  const unmanaged = preview.unmanaged ?? leftAlone(departuresOf(slots, manifest), changes);
  // A host that failed and has nothing else to say must not read as one with nothing to change.
  const failed = problems.length > 0 || slots.some(({ error }) => error !== undefined);
  if (!failed || changes.length + drift.length + unmanaged.length > 0)
    found.hosts.push({ name, changes, drift, unmanaged });
}

/** For an older agent, which tells only what it would change. */
function leftAlone({ reverted, unmanaged }: Departures, changes: Change[]): ResourceRef[] {
  const undone = new Set(changes.flatMap(({ resource, action }) => (action === 'run' ? [] : resource)));
  return [...reverted, ...unmanaged].filter(({ resource }) => !undone.has(resource));
}

async function examine(
  deps: PreviewDeps,
  revision: Revision,
  proposed: ProposedCatalog,
  timeoutMs: number,
  found: Found,
): Promise<void> {
  const { host, slots, manifest } = proposed;
  const { name } = host;
  noteObstacles(proposed, found);
  if (host.ahead) found.ahead.push(name);
  else if (host.server === null) found.offline.push(name);
  else {
    if (statusOf(host).state === 'converging') found.converging.push(name);
    const result = await previewOn(deps, revision, proposed, timeoutMs);
    if ('preview' in result) return notePreview(proposed, result.preview, found);
    found.failures.push({ host: name, reason: result.failure, message: result.message });
  }
  const departures = departuresOf(slots, manifest);
  if (departures.reverted.length + departures.unmanaged.length > 0) found.unanswered.push({ name, ...departures });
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

const bodiesOf = ({ slots }: ProposedCatalog) =>
  slots.flatMap(({ current, wanted, fallback }) => [current, wanted, fallback].flatMap((each) => each?.index ?? []));

/** Asks every host that the namespace concerns, or `only` these, what the candidate would change there, and what has drifted. */
export async function runGate(
  deps: GateDeps,
  revision: Revision,
  options: GateOptions,
  only?: string[],
): Promise<Findings> {
  const endTimer = deps.metrics.gateSeconds.startTimer();
  const names = only ?? (await deps.store.hosts.namesConcerning(revision.namespace));
  const queue = proposedCatalogs(deps, { revision, withhold: true }, names);
  const found: Found = {
    hosts: [],
    leaving: new Map(),
    unanswered: [],
    failures: [],
    offline: [],
    ahead: [],
    blocked: [],
    converging: [],
  };
  let done = 0;
  // Where catalogs are large, fewer hosts than the window are asked at a time.
  const held = new HeldBodies(room.batch);
  const inTurn = pLimit(1);
  const take = async () => {
    await held.untilRoom();
    const next = await queue.next();
    return next.done ? undefined : { proposed: next.value, release: held.hold(bodiesOf(next.value)) };
  };
  const examineNext = async (): Promise<boolean> => {
    const next = await inTurn(take);
    if (!next) return false;
    try {
      options.signal?.throwIfAborted();
      if (isConcerned(revision.namespace, next.proposed))
        await examine(deps, revision, next.proposed, options.hostTimeoutMs, found);
    } finally {
      next.release();
    }
    options.onProgress?.(++done, names.length);
    return true;
  };
  const worker = async (): Promise<void> => {
    while (await examineNext());
  };
  await Promise.all(Array.from({ length: Math.min(deps.gateWindow, names.length) }, worker));
  endTimer();

  // The sorts are stable, and each host's own entries were added in a fixed order.
  return {
    hosts: found.hosts.sort((a, b) => compareText(a.name, b.name)),
    leaving: [...found.leaving]
      .map(([policy, hosts]) => ({ policy, hosts: hosts.sort() }))
      .sort((a, b) => compareText(a.policy, b.policy)),
    unanswered: found.unanswered.sort((a, b) => compareText(a.name, b.name)),
    failures: mergeFailures(found.failures).sort((a, b) => compareText(a.host, b.host)),
    offline: found.offline.sort(),
    ahead: found.ahead.sort(),
    blocked: found.blocked.sort((a, b) => compareText(a.host, b.host)),
    converging: found.converging.sort(),
  };
}
