// A site reaches the fleet in two steps. A plan checks the site, stores its files, pins the versions of its secrets,
// and runs the gate (gate.ts): for each host it works out the catalog that the site would give (proposed-catalogs.ts),
// and asks the host what that would change (previews.ts). No catalog is issued. An apply (apply.ts) then makes exactly
// that plan the namespace's next revision, unless the namespace has moved since. It gives the revision to all hosts at
// once, or starts a rollout.

import { revisionFiles } from '@trueup/language/site/revision-files';
import type { SiteFiles, SourceFile } from '@trueup/language/site/site-files';
import type { Plan } from '@trueup/shared/api/changes';
import type { PlannedRollout } from '@trueup/shared/api/rollouts';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson, compareText } from '@trueup/shared/json';
import { currentLevel } from '@trueup/shared/level';
import { Refusal } from '../common/refusal.ts';
import { isLimited, isOpen } from '../model/rollout.ts';
import { type CatchUpDeps, caughtUp, viewsCaughtUp } from '../reconcile/reconcile.ts';
import { hasStoppedCatchingUp } from '../rollouts/catch-up.ts';
import { readChoice, selectHosts } from '../rollouts/read-choice.ts';
import { type ForecastWait, forecast } from '../rollouts/steps/forecast.ts';
import type { BlobSource } from '../store/blobs.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { StoredPlan } from '../store/plans.ts';
import type { Revision } from '../store/revisions.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import { affectedHosts } from './affected-hosts.ts';
import { type GateDeps, type GateOptions, runGate } from './gate.ts';
import { hostsOfLimit, settingsOf } from './limit.ts';
import { plannedTasks } from './planned-tasks.ts';
import { blobsOf, discardPartialBlobs, storeBlobs, type UploadedSite } from './site-blobs.ts';

export type PlanDeps = GateDeps &
  CatchUpDeps & { store: StoreOf<'plans' | 'blobs' | 'secrets' | 'settings' | 'blocked'> };

/** Whether every host is already meant to have this site with these secrets, at this level. */
async function isCurrent(
  store: Reads<'namespaces' | 'revisions' | 'rollouts' | 'blocked'>,
  namespace: Namespace,
  candidate: Revision,
): Promise<boolean> {
  if (namespace.revision === 0 || (await store.namespaces.targets(namespace.name)).length > 0) return false;
  if (namespace.unproven?.withdrawn || (await hasStoppedCatchingUp(store, namespace))) return false;
  const latest = await store.rollouts.latest(namespace.name);
  if (latest && isOpen(latest) && isLimited(latest)) return false;
  const current = await store.revisions.get(namespace.name, namespace.revision);
  const identify = ({ digest, secrets, level }: Revision): string => canonicalJson([digest, secrets, level ?? null]);
  return identify(current) === identify(candidate);
}

function snapshotOf(site: SiteFiles): Pick<Revision, 'files' | 'digest'> & { withBytes: SourceFile[] } {
  const withBytes = revisionFiles(site).toSorted((a, b) => compareText(a.path, b.path));
  const files = withBytes.map(({ path, digest, size, executable }) => ({ path, digest, size, executable }));
  return { withBytes, files, digest: sha256(JSON.stringify(files)) };
}

/** Whoever names both a site and a plan believes that they are the same. */
export function requirePlannedSite({ revision }: StoredPlan, site: SiteFiles): void {
  if (snapshotOf(site).digest === revision.digest) return;
  throw new TrueupError(
    'plan-outdated',
    'The site differs from the one that was planned. Plan again, or leave the site out to apply what was planned.',
  );
}

async function plannedRollout(deps: PlanDeps, stored: StoredPlan): Promise<PlannedRollout | undefined> {
  const { plan, revision } = stored;
  const settings = settingsOf(revision, plan.limit);
  if (!settings || plan.unchanged) return undefined;
  const participants = await affectedHosts(deps, stored);
  const choice = await readChoice(deps, revision, settings);
  const waits: ForecastWait[] = [];
  for (const { name, waitsFor } of revision.summary.policies) {
    for (const { policy, hosts } of waitsFor)
      waits.push({ policy: name, awaited: policy, hosts: new Set(await selectHosts(deps, revision, hosts)) });
  }
  const before = await deps.store.namespaces.get(revision.namespace);
  const now = Math.round(deps.clock.now());
  return forecast({ participants, settings, waits, before, limit: plan.limit, now, ...choice });
}

interface PlanOptions extends GateOptions {
  limit?: string;
  /** Called when the site's files will be read no more, which is long before the gate ends. */
  release?(): Promise<void>;
}

async function storeFiles(store: StoreOf<'blobs'>, blobs: BlobSource[], options: PlanOptions): Promise<void> {
  try {
    // On a full disk, releasing the upload makes the room that taking its pieces back needs.
    await storeBlobs(store, blobs, options.signal).finally(options.release);
  } catch (error) {
    // If the store fails this too, retention removes the pieces.
    await discardPartialBlobs(store, blobs).catch(() => {});
    throw error;
  }
}

/** Checks a site, runs the gate on it, and keeps both, so that exactly this can be applied. */
export async function makePlan(
  deps: PlanDeps,
  name: string,
  site: UploadedSite,
  options: PlanOptions,
): Promise<StoredPlan> {
  const { store } = deps;
  const namespace = await store.namespaces.get(name);
  const { withBytes, files, digest } = snapshotOf(site);
  const loaded = await deps.sites.check({ namespace: name, digest, files: withBytes, level: currentLevel });
  const { warnings } = loaded;
  if ('errors' in loaded) {
    const count = loaded.errors.length === 1 ? 'an error' : `${loaded.errors.length} errors`;
    throw new Refusal('invalid-site', `The site has ${count}. Nothing was changed.`, {
      errors: loaded.errors,
      warnings,
    });
  }
  await storeFiles(store, blobsOf(site, files), options);

  const secrets = await store.write((tx) => tx.secrets.claimCurrent(name));
  const revision = {
    namespace: name,
    number: namespace.lastRevision + 1,
    digest,
    files,
    secrets,
    level: currentLevel,
    summary: loaded.summary,
  };
  const unchanged = await isCurrent(store, namespace, revision);
  if (unchanged) revision.number = namespace.revision;
  if (namespace.staging) await viewsCaughtUp(deps, namespace.name);
  await caughtUp(deps);
  const limit = options.limit === undefined ? undefined : await hostsOfLimit(deps, revision, options.limit);
  const { converging, ...findings } = await runGate(deps, revision, options, limit);
  const plan: Plan = { id: deps.clock.id(), ...findings, warnings, unchanged, limit: options.limit };
  const stored: StoredPlan = { plan, revision, generation: namespace.generation, limit, converging };
  plan.tasks = await plannedTasks(store, namespace, revision, Math.round(deps.clock.now()));
  plan.rollout = await plannedRollout(deps, stored);

  await store.write(async (tx) => {
    // A failover during the gate can take the upload back, and a revision without its files could never be read.
    if (!(await tx.blobs.has(files))) {
      throw new TrueupError('plan-outdated', "The store lost the site's files while this was planned. Plan again.");
    }
    await tx.plans.add(stored);
  });
  return stored;
}
