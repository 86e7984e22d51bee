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
import { noSuchHost } from '../store/host-edit.ts';
import type { HostValue } from '../store/host-values.ts';
import type { Store, Transaction } from '../store/store.ts';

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
  store: Store | Transaction = core.store,
): Promise<HostValue[]> {
  if (!reaches(await store.namespaces.get(namespace), await store.hosts.get(host))) throw noSuchHost(host);
  return (await store.values.of(core.vault, [host])).filter((each) => each.namespace === namespace);
}

export async function getValue(core: Core, where: Key, store?: Store | Transaction): Promise<HostValue> {
  const value = (await listValues(core, where, store)).find(({ key }) => key === where.key);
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
    const before = (await listValues(core, where, tx)).find(({ key }) => key === where.key);
    precondition(before && valueTag(core, before));
    const result = await tx.values.set(core.vault, { ...where, value, sensitive: false });
    if (result === 'full')
      throw new TrueupError(
        'too-large',
        `The store of ${where.host} is full. It takes ${limits.storeKeys} keys and ${limits.storeBytes} bytes.`,
      );
    if (result === 'written') await tx.dirty.mark([where.host]);
    return getValue(core, where, tx);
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
    precondition(valueTag(core, await getValue(core, { namespace, host, key }, tx)));
    await tx.values.remove({ namespace, host, key });
    await tx.dirty.mark([host]);
  });
  await caughtUp(core, host);
}
