// With `inputs: staged`, a change to the fleet reaches the readers of `fleet()` in a round: a rollout of its own, with a
// canary for each policy that it changes. Until then they read a stored view (model/staging.ts).
//
// This background task makes all changes to the views, and never runs beside the reconciler's batch, so that neither can
// starve the other by outdating its work. When no round is at work it looks at the fleet's changes (next-round.ts). The
// rollout driver then takes the round through its steps (inputs-course.ts). If it fails, its cause is kept back
// (keep-back.ts) until that is cured, or an operator steps in (control-inputs.ts).
import type { Clock } from '@trueup/shared/clock';
import { isOpen } from '../model/rollout.ts';
import { hasRunItsCourse, hasUnreadOutcome } from '../model/staging.ts';
import { FleetDebounce } from '../reconcile/debounce.ts';
import { standingOf } from '../reconcile/fleet-changes.ts';
import type { Revision } from '../store/revisions.ts';
import { converging, keepBack } from './keep-back.ts';
import { startNextRound } from './next-round.ts';
import { editViews, type InputsDeps, roundSettings, type Standing } from './standing.ts';
import { isStaging, type StagingNamespace } from './view-edit.ts';

/** Of the revisions that hosts have or are getting, one with `inputs: staged`. The completed one goes first. */
async function stagedRevision(
  { store }: InputsDeps,
  { name, revision }: StagingNamespace,
): Promise<Revision | undefined> {
  const latest = await store.rollouts.latest(name);
  const targets = (await store.namespaces.targets(name)).map(([, target]) => target);
  for (const number of new Set([revision, ...(latest && isOpen(latest) ? [latest.revision] : []), ...targets])) {
    const found = number > 0 ? await store.revisions.get(name, number) : undefined;
    if (found?.summary.rollout?.inputs) return found;
  }
  return undefined;
}

/** After an apply, a rollback or a step of a rollout. */
async function followRevisions(deps: InputsDeps, standing: Standing): Promise<void> {
  const { namespace, round } = standing;
  const revision = await stagedRevision(deps, namespace);
  await editViews(deps, standing, async (tx, views) => {
    if (!revision) return views.endStaging();
    const { staging } = views;
    if (round && revision.number !== staging.settings) {
      await tx.rollouts.save({
        ...round,
        revision: revision.number,
        settings: roundSettings(revision.summary.rollout),
      });
    }
    if (namespace.revision > staging.followed.revision) await views.supersede(namespace.revision - 1);
    views.revive(namespace.revision);
    // The fault may have been the site's, in whichever policy.
    if (staging.followed.revision !== namespace.revision || staging.followed.lastRollback !== namespace.lastRollback) {
      for (const failure of staging.failures) failure.retries = true;
      if (round || staging.failures.length > 0) staging.isStale = true;
    }
    Object.assign(staging, { settings: revision.number, followed: standingOf(namespace) });
  });
}

/** The ids of the failures whose causes were not ready then, and have finished converging since. */
async function readyAgain({ store }: InputsDeps, { staging }: StagingNamespace): Promise<number[]> {
  const ids: number[] = [];
  for (const { id, unready } of staging.failures)
    if (unready && (await converging(store, unready)).length === 0) ids.push(id);
  return ids;
}

function retryLater(deps: InputsDeps, standing: Standing, ids: number[]): Promise<void> {
  return editViews(deps, standing, async (_tx, { staging }) => {
    for (const each of staging.failures.filter(({ id }) => ids.includes(id))) {
      staging.readied = [...new Set([...(staging.readied ?? []), ...(each.unready ?? [])])];
      Object.assign(each, { retries: true, unready: undefined });
    }
    staging.isStale = true;
  });
}

/** Does what is due in one namespace, and says how soon there may be more. */
async function follow(
  deps: InputsDeps & { clock: Clock },
  namespace: StagingNamespace,
  debounce: FleetDebounce,
): Promise<number | undefined> {
  const { store, clock } = deps;
  const { name, generation, staging } = namespace;
  const { lostConnections } = store;
  const round = staging.round === undefined ? undefined : await store.rollouts.find(name, staging.round);
  const read = async (): Promise<Standing> => ({
    ...{ namespace, round, lostConnections },
    participants: round ? await store.rollouts.participants(round.id) : [],
  });
  const ready = await readyAgain(deps, namespace);

  if (round?.state === 'failed' || round?.state === 'aborted') await keepBack(deps, await read(), round);
  else if (staging.followed.generation !== generation) await followRevisions(deps, await read());
  else if (ready.length > 0) await retryLater(deps, await read(), ready);
  else if (round && !hasRunItsCourse(round)) return undefined;
  else {
    const ticket = await store.dirty.lastFleetTicket();
    const wait = debounce.waitFor(ticket > staging.seen ? ticket : undefined, clock.elapsed());
    if (wait !== 0 && !staging.isStale && !(round && hasUnreadOutcome(staging, round))) return wait;
    await startNextRound(deps, await read());
  }
  return 0;
}

/** The task. It says how soon it wants to run again. */
export function inputStager(deps: InputsDeps & { clock: Clock }): () => Promise<number | undefined> {
  const debounces = new Map<string, FleetDebounce>();
  return async () => {
    const namespaces = (await deps.store.namespaces.list()).filter(isStaging);
    // After a restore nothing goes to any host, and what the store knows of the fleet is out of date.
    if (namespaces.length === 0 || (await deps.store.settings.get('restored'))) return undefined;
    const waits: number[] = [];
    for (const namespace of namespaces) {
      const debounce = debounces.get(namespace.name) ?? new FleetDebounce();
      debounces.set(namespace.name, debounce);
      const wait = await follow(deps, namespace, debounce);
      if (wait !== undefined) waits.push(wait);
    }
    return waits.length > 0 ? Math.min(...waits) : undefined;
  };
}
