import type { StoreEntry } from '@trueup/shared/api/hosts';
import { TrueupError } from '@trueup/shared/errors';
import { type Json, nestsBeyond } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { storeKeyPattern } from '@trueup/shared/resources/fields';
import type { Precondition } from '../common/refusal.ts';
import type { Core } from '../core.ts';
import { timestamp } from '../model/host-view.ts';
import { reaches } from '../model/reach.ts';
import { caughtUp } from '../reconcile/reconcile.ts';
import { type HostValue, readValues, writeValue } from '../store/host-values.ts';
import { markDirty, noSuchHost, readHost } from '../store/hosts.ts';
import { namespaceReads } from '../store/namespaces.ts';
import type { Database } from '../store/tables.ts';

interface Where {
  namespace: string;
  host: string;
}

type Key = Where & { key: string };

/** A sensitive value stays out of its tag. Else an operator could store guesses, and compare their tags with it. */
export function valueTag({ vault }: Core, { value, sensitive, updatedAt }: HostValue): string {
  return vault.sign(sensitive ? `sensitive ${updatedAt}` : `value ${JSON.stringify(value)}`).slice(0, 16);
}

export function storeEntryOf({ key, value, sensitive, updatedAt }: HostValue): StoreEntry {
  return { key, value: sensitive ? undefined : value, sensitive, updatedAt: timestamp(updatedAt) };
}

export async function listValues(
  core: Core,
  { namespace, host }: Where,
  db: Database = core.store.db,
): Promise<HostValue[]> {
  if (!reaches(await namespaceReads(db).get(namespace), await readHost(db, host))) throw noSuchHost(host);
  return (await readValues(db, core.vault, [host])).filter((each) => each.namespace === namespace);
}

export async function getValue(core: Core, where: Key, db?: Database): Promise<HostValue> {
  const value = (await listValues(core, where, db)).find(({ key }) => key === where.key);
  if (!value) throw new TrueupError('not-found', `The store of ${where.host} has no key "${where.key}".`);
  return value;
}

export async function setValue(core: Core, where: Key, value: Json, precondition: Precondition): Promise<HostValue> {
  if (!new RegExp(storeKeyPattern).test(where.key)) {
    throw new TrueupError('invalid-request', 'A store key is made of letters, digits, "_", "." and "-".');
  }
  if (nestsBeyond(value, limits.valueDepth) || JSON.stringify(value).length > limits.storeValueChars) {
    throw new TrueupError(
      'too-large',
      `A store value can have ${limits.storeValueChars} characters and ${limits.valueDepth} levels at most.`,
    );
  }
  const stored = await core.store.write(async (tx) => {
    const before = (await listValues(core, where, tx.db)).find(({ key }) => key === where.key);
    precondition(before && valueTag(core, before));
    const result = await writeValue(tx, core.vault, { ...where, value, sensitive: false });
    if (result === 'full')
      throw new TrueupError(
        'too-large',
        `The store of ${where.host} is full. It takes ${limits.storeKeys} keys and ${limits.storeBytes} bytes.`,
      );
    if (result === 'written') await markDirty(tx, [where.host]);
    return getValue(core, where, tx.db);
  });
  await caughtUp(core, where.host);
  return stored;
}

export async function deleteValue(
  core: Core,
  { namespace, host, key }: Key,
  precondition: Precondition,
): Promise<void> {
  await core.store.write(async (tx) => {
    precondition(valueTag(core, await getValue(core, { namespace, host, key }, tx.db)));
    await tx.db
      .deleteFrom('host_values')
      .where((eb) => eb.and({ namespace, host, key }))
      .execute();
    await markDirty(tx, [host]);
  });
  await caughtUp(core, host);
}
