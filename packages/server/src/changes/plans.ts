import { revisionFiles } from '@trueup/language/site/revision-files';
import type { SiteFiles, SourceFile } from '@trueup/language/site/site-files';
import type { Plan } from '@trueup/shared/api/changes';
import { completePlan } from '@trueup/shared/api/plan-contents';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson, compareText } from '@trueup/shared/json';
import { currentLevel } from '@trueup/shared/level';
import type { Core } from '../core.ts';
import { caughtUp } from '../reconcile/reconcile.ts';
import { Refusal } from '../refusal.ts';
import { hasBlobs, storeBlobs } from '../store/blobs.ts';
import { type Namespace, type Revision, readNamespace, readRevision, readTargets } from '../store/namespaces.ts';
import { insertNew, parseRecord } from '../store/rows.ts';
import { claimSecretVersions } from '../store/secrets.ts';
import type { Database } from '../store/tables.ts';
import { type GateOptions, runGate } from './gate.ts';

/** What was reviewed, and the state of the namespace that it was reviewed against. */
export interface StoredPlan {
  plan: Plan;
  revision: Revision;
  generation: number;
}

/** Whether every host is already meant to hold this site with these secrets, at this level. */
async function isCurrent(db: Database, namespace: Namespace, candidate: Revision): Promise<boolean> {
  if (namespace.revision === 0 || (await readTargets(db, namespace.name)).length > 0) return false;
  const current = await readRevision(db, namespace.name, namespace.revision);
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

/** Checks a site, runs the gate on it, and keeps both, so that exactly this can be applied. */
export async function makePlan(core: Core, name: string, site: SiteFiles, options: GateOptions): Promise<StoredPlan> {
  const { store } = core;
  const namespace = await readNamespace(store.db, name);
  const { withBytes, files, digest } = snapshotOf(site);
  const loaded = await core.sites.check({ namespace: name, digest, files: withBytes, level: currentLevel });
  const { warnings } = loaded;
  if ('errors' in loaded) {
    const count = loaded.errors.length === 1 ? 'an error' : `${loaded.errors.length} errors`;
    throw new Refusal('invalid-site', `The site has ${count}. Nothing was changed.`, {
      errors: loaded.errors,
      warnings,
    });
  }
  await storeBlobs(store, new Map(files.map((file) => [file.digest, site.get(file.path)?.bytes ?? new Uint8Array()])));

  const secrets = await store.write((tx) => claimSecretVersions(tx, name));
  const revision = {
    namespace: name,
    number: namespace.lastRevision + 1,
    digest,
    files,
    secrets,
    level: currentLevel,
    summary: loaded.summary,
  };
  const unchanged = await isCurrent(store.db, namespace, revision);
  if (unchanged) revision.number = namespace.revision;
  await caughtUp(core);
  const plan = { id: core.clock.id(), ...(await runGate(core, revision, options)), warnings, unchanged };

  const stored: StoredPlan = { plan, revision, generation: namespace.generation };
  await store.write(async (tx) => {
    // A failover during the gate can take the upload back, and a revision without its files could never be read.
    if (!(await hasBlobs(tx.db, files))) {
      throw new TrueupError('plan-outdated', "The store lost the site's files while this was planned. Plan again.");
    }
    await insertNew(tx.db, 'plans', [
      { id: plan.id, namespace: name, created_at: tx.now, record: JSON.stringify(stored) },
    ]);
  });
  return stored;
}

const noSuchPlan = (id: string): TrueupError =>
  new TrueupError('not-found', `There is no plan "${id}", or it has expired. Run "trueup plan" again.`);

/** Once a plan has expired, its files may be gone too. */
export async function requirePlan(db: Database, id: string): Promise<void> {
  if (!(await db.selectFrom('plans').select('id').where('id', '=', id).executeTakeFirst())) throw noSuchPlan(id);
}

export async function readPlan(db: Database, namespace: string, id: string): Promise<StoredPlan> {
  const row = await db
    .selectFrom('plans')
    .select('record')
    .where((eb) => eb.and({ namespace, id }))
    .executeTakeFirst();
  if (!row) throw noSuchPlan(id);
  const stored = parseRecord<StoredPlan>(row);
  return { ...stored, plan: completePlan(stored.plan) };
}
