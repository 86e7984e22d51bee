// The background task that finds out which drains and undrains are complete, and whom the others wait for.
import { isDeepStrictEqual } from 'node:util';
import type { AwaitedReader } from '@trueup/shared/api/drains';
import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { digestsOf } from '../catalogs/issue.ts';
import { isDraining } from '../model/drain.ts';
import { allHolds, type HostSummary } from '../model/host.ts';
import { type CompileDeps, CompilePass } from '../reconcile/compile-pass.ts';
import { chunks } from '../store/chunks.ts';
import type { Store, StoreOf } from '../store/store.ts';
import type { NewEvent } from '../store/write.ts';
import { dependingOn, type Reader } from './depends.ts';
import { type Lag, lagOf } from './lagging.ts';

export type DrainJudgeDeps = CompileDeps & {
  store: StoreOf<'hosts' | 'dirty' | 'drains'> & Pick<Store, 'lostConnections'>;
  clock: Clock;
};

interface Change {
  host: string;
  ticket: number;
}

interface Finding {
  change: Memory;
  waitingFor: AwaitedReader[];
}

interface Laggard extends Reader {
  lag: Lag;
}

/** After this long, what was found is stored, so that one turn's renderings don't keep every drain waiting. */
const turnMs = 500;
/** The usual reader converges within this time, and to wait for it costs less than to render it twice more. */
const patienceMs = 10_000;

async function findLaggards({ store, sites }: DrainJudgeDeps): Promise<Laggard[]> {
  const laggards: Laggard[] = [];
  for (const names of chunks(await store.drains.unsettledReaders())) {
    const hosts = [...(await store.hosts.byName(names)).values()];
    const held = hosts.filter((host) => allHolds(host).length > 0);
    const indexes = await sites.indexes(held.flatMap(({ desired }) => digestsOf(desired)));
    for (const host of hosts) {
      for (const read of host.desired.drainReads ?? []) {
        const lag = lagOf(host, read, (digest) => indexes.get(digest)?.policy.resources ?? []);
        if (lag) laggards.push({ host, read, lag });
      }
    }
  }
  // Only the first few are named, and those that need an operator matter most.
  return laggards.sort((a, b) => Number(a.lag.reason === 'converging') - Number(b.lag.reason === 'converging'));
}

/** What the task remembers of an open change, so that one which waits for long costs little. It can be lost at any time. */
interface Memory extends Change {
  /** Until then, a reader that is busy with a catalog from after the change is simply waited for. */
  patientUntil: number;
  /** Whether a reader depends on the change, by `keyOf`. */
  depends: Map<string, boolean>;
  stored?: AwaitedReader[];
}

const keyOf = ({ host, read }: Reader): string =>
  [host.name, read.namespace, read.policy, read.state, ...read.revisions].join(' ');

/** It stops at one more than are named. */
async function awaitedBy(
  change: Memory,
  laggards: Laggard[],
  now: number,
  pass: () => Promise<CompilePass>,
): Promise<AwaitedReader[]> {
  const known = change.depends;
  const isAboutToHaveIt = ({ lag, read }: Laggard): boolean =>
    lag.reason === 'converging' && read.ticket >= change.ticket && now < change.patientUntil;
  const awaited: AwaitedReader[] = [];
  for (const some of chunks(laggards)) {
    const possible = some.filter(({ host, read }) => read.of === 'fleet' || host.name === change.host);
    const unknown = possible.filter((each) => !isAboutToHaveIt(each) && !known.has(keyOf(each)));
    const depending = unknown.length > 0 ? await dependingOn(await pass(), change.host, unknown) : undefined;
    for (const each of unknown) known.set(keyOf(each), depending?.has(each) ?? true);
    for (const each of possible) {
      if (known.get(keyOf(each)) === false) continue;
      const { host, read, lag } = each;
      const message = lag.message && { message: lag.message.slice(0, limits.drainMessageChars) };
      awaited.push({ host: host.name, namespace: read.namespace, policy: read.policy, reason: lag.reason, ...message });
      if (awaited.length > limits.namedDrainReaders) return awaited;
    }
  }
  return awaited;
}

function complete(host: HostSummary, isRead: boolean): NewEvent {
  if (!host.drain || !isDraining(host.drain)) {
    host.drain = undefined;
    return { type: 'host.undrained', host: host.name, message: 'The undrain is complete.' };
  }
  const unread = isRead ? undefined : true;
  host.drain = { ...host.drain, isComplete: true, waitingFor: [], waitsForOthers: undefined, unread };
  const message = isRead ? 'The drain is complete.' : "The drain is complete, but it changed no host's catalog.";
  return { type: 'host.drained', host: host.name, message };
}

function record({ store }: DrainJudgeDeps, findings: Finding[], lostConnections: number): Promise<void> {
  return store.write(async (tx) => {
    // A failover may have taken back the reports that the findings rest on.
    if (store.lostConnections !== lostConnections) return;
    const read = new Set<string>();
    for (const { change, waitingFor } of findings) {
      const { host, ticket } = change;
      if (waitingFor.length === 0 && (await tx.drains.hasChangedReader(host, ticket))) read.add(host);
    }
    const byHost = new Map(findings.map((finding) => [finding.change.host, finding]));
    await tx.hosts.editEach([...byHost.keys()], (host) => {
      const finding = byHost.get(host.name);
      if (!finding || host.drain?.ticket !== finding.change.ticket || host.drain.isComplete) return;
      const { waitingFor } = finding;
      if (waitingFor.length === 0) return void tx.events.push(complete(host, read.has(host.name)));
      host.drain.waitingFor = waitingFor.slice(0, limits.namedDrainReaders);
      host.drain.waitsForOthers = waitingFor.length > limits.namedDrainReaders || undefined;
    });
    tx.hint({ type: 'drains' });
    // A run that waits for a drain goes on.
    tx.hint({ type: 'work' });
  });
}

/** The task. It says how soon it wants to run again. */
export function drainJudge(deps: DrainJudgeDeps): () => Promise<number | undefined> {
  const { store, clock } = deps;
  let memories = new Map<string, Memory>();
  return async () => {
    const { lostConnections } = store;
    const open = await store.drains.open();
    const idOf = ({ host, ticket }: Change): string => `${host} ${ticket} ${lostConnections}`;
    const anew = (change: Change): Memory => ({
      ...change,
      patientUntil: clock.elapsed() + patienceMs,
      depends: new Map(),
    });
    memories = new Map(open.map((change) => [idOf(change), memories.get(idOf(change)) ?? anew(change)]));
    if (open.length === 0) return undefined;
    // Until the queue has passed a change, a reader's catalog may be from before it, and a new reader may be unknown.
    const oldest = await store.dirty.oldestTicket();
    const compiled = [...memories.values()].filter(({ ticket }) => oldest === undefined || ticket < oldest);
    if (compiled.length === 0) return undefined;

    const laggards = await findLaggards(deps);
    const deadline = clock.elapsed() + turnMs;
    let pass: Promise<CompilePass> | undefined;
    const findings: Finding[] = [];
    let isCutShort = false;
    for (const change of compiled) {
      const waitingFor = await awaitedBy(change, laggards, clock.elapsed(), () => (pass ??= CompilePass.begin(deps)));
      if (waitingFor.length === 0 || !isDeepStrictEqual(waitingFor, change.stored))
        findings.push({ change, waitingFor });
      isCutShort = pass !== undefined && clock.elapsed() > deadline;
      if (isCutShort) break;
    }
    if (findings.length > 0) await record(deps, findings, lostConnections);
    for (const { change, waitingFor } of findings) change.stored = waitingFor;
    return isCutShort ? 0 : undefined;
  };
}
