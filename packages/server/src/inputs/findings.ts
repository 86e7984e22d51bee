// What the next round would be: the fleet's changes, the failures that may be cured, and the readers that those change.
import { type CompiledPolicy, outcomeOf } from '@trueup/language/compile/compiler';
import { compareText } from '@trueup/shared/json';
import { eachFittingBatch } from '../compiler/batches.ts';
import { type Host, placementOf } from '../model/host.ts';
import { statusOf } from '../model/host-view.ts';
import { reaches } from '../model/reach.ts';
import { isPending, newParticipant, type Participant } from '../model/rollout.ts';
import {
  baseLayer,
  failedLayer,
  type InputFailure,
  keptLayer,
  layerIn,
  policiesBehind,
  policiesTaken,
  type Superseded,
} from '../model/staging.ts';
import { CompilePass } from '../reconcile/compile-pass.ts';
import { changesToBase } from '../reconcile/fleet-changes.ts';
import { canTakeStep } from '../rollouts/steps/health.ts';
import { chunks } from '../store/chunks.ts';
import { entryOf, type LayerRow } from '../store/layers.ts';
import { markOtherRevisions } from './other-revisions.ts';
import type { InputsDeps, Standing } from './standing.ts';
import { type Reader, readersAmong } from './survey.ts';
import type { StagingNamespace } from './view-edit.ts';

/** The fleet's changes while they are looked at. Only the compiler has this layer. */
const candidateLayer = 'candidate';

const candidateView = (namespace: string): string[] =>
  [candidateLayer, baseLayer].map((each) => layerIn(namespace, each));

/** Whether the hosts that are kept back would now give the failed reader something else than what failed. */
async function mayBeCured(
  deps: InputsDeps,
  pass: CompilePass,
  namespace: string,
  failure: InputFailure,
  changes: LayerRow[],
): Promise<boolean> {
  const { policy, reader, id } = failure;
  const host = (await deps.store.hosts.byName([reader])).get(reader);
  const placement = host && placementOf(host, namespace);
  if (!host || !placement?.target) return true;
  const number = placement.assignments.find((each) => each.policy === policy)?.revision ?? placement.target;
  const revision = await pass.revision(namespace, number);
  const compileWith = async (top: string[]): Promise<CompiledPolicy | undefined> => {
    const base = [...top, ...candidateView(namespace)];
    const assuming = pass.assuming(namespace, { tries: () => true, retries: (each) => each.id === id, base });
    return (await assuming.compile(revision, [{ host, only: [policy] }]))[0]?.[0];
  };
  const [now, failed] = [await compileWith([]), await compileWith([layerIn(namespace, failedLayer(failure))])];
  // A host that the policy no longer targets can't tell.
  if (now === undefined || outcomeOf(now) !== outcomeOf(failed)) return true;

  // Nor can one to which those hosts no longer matter, as when its `when` is false. Then any change of theirs counts.
  const kept = await deps.store.layers.digests({ namespace, layer: keptLayer(failure) });
  if (!changes.some((change) => kept.has(change.host))) return false;
  return outcomeOf(await compileWith([layerIn(namespace, keptLayer(failure))])) === outcomeOf(failed);
}

/**
 * For each failure that is kept back from older revisions, those of its hosts that may be mended. A reader that is
 * still at such a revision tells, and `lateReaders` has one by the failure's id. Without one, any change counts.
 */
async function mendedAmong(
  deps: InputsDeps,
  pass: CompilePass,
  { name, staging }: StagingNamespace,
  changes: LayerRow[],
  lateReaders: ReadonlyMap<number, string>,
): Promise<Map<number, string[]>> {
  const mended = new Map<number, string[]>();
  for (const each of changes.length > 0 ? (staging.superseded ?? []) : []) {
    const kept = await deps.store.layers.digests({ namespace: name, layer: keptLayer(each) });
    const hosts = changes.flatMap(({ host }) => (kept.has(host) ? host : []));
    const reader = lateReaders.get(each.id);
    if (
      hosts.length > 0 &&
      (reader === undefined || (await mayBeCured(deps, pass, name, { ...each, reader }, changes)))
    )
      mended.set(each.id, hosts);
  }
  return mended;
}

const isLateFor = (host: Host, namespace: string, { policy, upTo }: Superseded): boolean =>
  placementOf(host, namespace)?.assignments.some((each) => each.policy === policy && each.revision <= upTo) ?? false;

export interface Findings {
  ticket: number;
  changes: LayerRow[];
  retried: InputFailure[];
  /** For `ViewEdit.releaseMended`. */
  mended: Map<number, string[]>;
  participants: Participant[];
  /** The canaries among them that get newer inputs for a policy that they are still proving. */
  again: Participant[];
}

/**
 * A canary of a policy that is still unproven stays one, so that it doesn't go back to the old inputs while another
 * canary is awaited.
 */
function participantFor({ host, changes, has }: Reader, earlier: Participant | undefined, finished: Set<string>) {
  let isMovedAgain = false;
  const carried = changes.map((change) => {
    const taken = earlier?.changes.find((each) => each.policy === change.policy && !isPending(each));
    if (!taken || finished.has(change.policy)) return change;
    if (has.includes(change.policy)) return taken;
    if (!taken.canary || !canTakeStep(host)) return change;
    isMovedAgain = true;
    return { ...change, state: 'taken', canary: true } as const;
  });
  const participant =
    earlier && !carried.every(isPending) ? { ...earlier, changes: carried } : newParticipant(host.name, 0, carried);
  // One that fails already could not show that the inputs are good.
  return { participant, isMovedAgain, isFailing: statusOf(host).state === 'failed' };
}

export async function lookAtReaders(
  deps: InputsDeps,
  { namespace, participants }: Standing,
  finished: Set<string>,
): Promise<Findings> {
  const { store, sites } = deps;
  const { name, staging } = namespace;
  const ticket = await store.dirty.lastFleetTicket();
  const pass = await CompilePass.begin(deps);
  const changes: LayerRow[] = [];
  const readers: Reader[] = [];
  const retried: InputFailure[] = [];
  const lateReaders = new Map<number, string>();
  let mended: Findings['mended'];
  try {
    for await (const rows of changesToBase(store, namespace, staging.seen)) {
      changes.push(...rows);
      if (rows.length > 0) await sites.compiler.updateLayer(layerIn(name, candidateLayer), rows.map(entryOf), []);
    }
    for (const failure of staging.failures) {
      if (failure.retries || (await mayBeCured(deps, pass, name, failure, changes))) retried.push(failure);
    }
    const survey = {
      namespace: name,
      proven: { tries: (policy: string) => finished.has(policy) },
      next: {
        tries: () => true,
        retries: ({ id }: InputFailure) => retried.some((each) => each.id === id),
        base: candidateView(name),
      },
      stepped: new Set(participants.filter((each) => policiesTaken(each).length > 0).map((each) => each.name)),
    };
    const differs = changes.length + retried.length > 0 || policiesBehind(staging).some((each) => !finished.has(each));
    for (const some of chunks(differs ? await store.dirty.possibleReaders() : [])) {
      const hosts = [...(await store.hosts.byName(some)).values()].filter((host) => reaches(namespace, host));
      await eachFittingBatch(hosts, async (batch) => void readers.push(...(await readersAmong(pass, survey, batch))));
      for (const each of staging.superseded ?? []) {
        const late = hosts.find((host) => isLateFor(host, name, each));
        if (late) lateReaders.set(each.id, late.name);
      }
    }
    mended = await mendedAmong(deps, pass, namespace, changes, lateReaders);
    await markOtherRevisions(pass.assuming(name, survey.next), name, readers);
  } finally {
    const hosts = changes.map(({ host }) => host);
    if (hosts.length > 0) await sites.compiler.updateLayer(layerIn(name, candidateLayer), [], hosts);
  }
  const earlier = new Map(participants.map((each) => [each.name, each]));
  const found = readers.map((reader) => participantFor(reader, earlier.get(reader.host.name), finished));
  found.sort(
    (a, b) => Number(a.isFailing) - Number(b.isFailing) || compareText(a.participant.name, b.participant.name),
  );
  for (const [rank, { participant }] of found.entries()) participant.rank = rank;
  const again = found.filter(({ isMovedAgain }) => isMovedAgain).map(({ participant }) => participant);
  return { ticket, changes, retried, mended, participants: found.map(({ participant }) => participant), again };
}
