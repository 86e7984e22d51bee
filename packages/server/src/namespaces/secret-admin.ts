import type { SecretEntry } from '@trueup/shared/api/namespaces';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Core } from '../core.ts';
import { timestamp } from '../model/host-view.ts';
import type { Precondition } from '../refusal.ts';
import { readNamespace, readRevision } from '../store/namespaces.ts';
import { insertNew } from '../store/rows.ts';
import type { Database } from '../store/tables.ts';

interface Where {
  namespace: string;
  name: string;
}

export const secretTag = ({ version }: SecretEntry): string => String(version);

export async function listSecrets(db: Database, namespace: string): Promise<SecretEntry[]> {
  const { revision } = await readNamespace(db, namespace);
  const applied = new Map(revision === 0 ? [] : Object.entries((await readRevision(db, namespace, revision)).secrets));
  const rows = await db
    .selectFrom('secrets')
    .select(({ fn }) => ['name', fn.max('version').as('version'), fn.max('created_at').as('at')])
    .where((eb) => eb.and({ namespace, deleted: 0 }))
    .groupBy('name')
    .orderBy('name')
    .execute();
  return rows.map(({ name, version, at }) => ({
    name,
    version,
    appliedVersion: applied.get(name) ?? 0,
    updatedAt: timestamp(at),
  }));
}

/** An equal value makes a new version too, or the reply would confirm a guess. */
export function setSecret(core: Core, where: Where, value: string, precondition: Precondition): Promise<SecretEntry> {
  const { namespace, name } = where;
  return core.store.write(async (tx) => {
    if (!/^\w[\w.-]{0,127}$/.test(name)) {
      throw new TrueupError('invalid-request', 'The name of a secret is made of letters, digits, "_", "." and "-".');
    }
    const secrets = await listSecrets(tx.db, namespace);
    const before = secrets.find((each) => each.name === name);
    precondition(before && secretTag(before));
    if (!before && secrets.length >= limits.secrets) {
      throw new TrueupError('too-many', `A namespace can have ${limits.secrets} secrets at most.`);
    }
    // Deleted versions count too: a revision may still name them.
    const { last } = await tx.db
      .selectFrom('secrets')
      .select(({ fn }) => fn.max<number | null>('version').as('last'))
      .where((eb) => eb.and({ namespace, name }))
      .executeTakeFirstOrThrow();
    const version = (last ?? 0) + 1;
    await insertNew(tx.db, 'secrets', [
      { namespace, name, version, value: core.vault.seal(value), created_at: tx.now, deleted: 0 },
    ]);
    return { name, version, appliedVersion: before?.appliedVersion ?? 0, updatedAt: timestamp(tx.now) };
  });
}

export function deleteSecret({ store }: Core, { namespace, name }: Where, precondition: Precondition): Promise<void> {
  return store.write(async (tx) => {
    const secret = (await listSecrets(tx.db, namespace)).find((each) => each.name === name);
    if (!secret) throw new TrueupError('not-found', `There is no secret "${name}". See "trueup secret list".`);
    precondition(secretTag(secret));
    await tx.db
      .updateTable('secrets')
      .set({ deleted: 1 })
      .where((eb) => eb.and({ namespace, name }))
      .execute();
  });
}
