import type { StoreEntry } from '@trueup/shared/api/hosts';
import { TrueupError } from '@trueup/shared/errors';
import { type Json, nestsBeyond } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { storeKeyPattern } from '@trueup/shared/resources/fields';
import type { Precondition } from '../common/refusal.ts';
import type { Vault } from '../common/vault.ts';
import { reaches } from '../model/reach.ts';
import { timestamp } from '../model/timestamp.ts';
import { type CatchUpDeps, caughtUp } from '../reconcile/reconcile.ts';
import { noSuchHost } from '../store/hosts/host-edit.ts';
import type { HostValue } from '../store/hosts/host-values.ts';
import type { Reads, StoreOf } from '../store/store.ts';

type Repositories = 'namespaces' | 'hosts' | 'values' | 'dirty';

interface ReadDeps {
  store: Reads<Repositories>;
  vault: Vault;
}

type WriteDeps = CatchUpDeps & { store: StoreOf<Repositories>; vault: Vault };

interface Where {
  namespace: string;
  host: string;
}

type Key = Where & { key: string };

/** A sensitive value stays out of its tag. Else an operator could store guesses, and compare their tags with it. */
export function valueTag({ vault }: { vault: Vault }, { value, sensitive, updatedAt }: HostValue): string {
  return vault.sign(sensitive ? `sensitive ${updatedAt}` : `value ${JSON.stringify(value)}`).slice(0, 16);
}

export function storeEntryOf({ key, value, sensitive, updatedAt }: HostValue): StoreEntry {
  return { key, value: sensitive ? undefined : value, sensitive, updatedAt: timestamp(updatedAt) };
}

export async function listValues({ store, vault }: ReadDeps, { namespace, host }: Where): Promise<HostValue[]> {
  if (!reaches(await store.namespaces.get(namespace), await store.hosts.get(host))) throw noSuchHost(host);
  return (await store.values.of(vault, [host])).filter((each) => each.namespace === namespace);
}

export async function getValue(deps: ReadDeps, where: Key): Promise<HostValue> {
  const value = (await listValues(deps, where)).find(({ key }) => key === where.key);
  if (!value) throw new TrueupError('not-found', `The store of ${where.host} has no key "${where.key}".`);
  return value;
}

export async function setValue(
  deps: WriteDeps,
  where: Key,
  value: Json,
  precondition: Precondition,
): Promise<HostValue> {
  if (!new RegExp(storeKeyPattern).test(where.key)) {
    throw new TrueupError('invalid-request', 'A store key is made of letters, digits, "_", "." and "-".');
  }
  if (nestsBeyond(value, limits.valueDepth) || JSON.stringify(value).length > limits.storeValueChars) {
    throw new TrueupError(
      'too-large',
      `A store value can have ${limits.storeValueChars} characters and ${limits.valueDepth} levels at most.`,
    );
  }
  const stored = await deps.store.write(async (tx) => {
    const before = (await listValues({ store: tx, vault: deps.vault }, where)).find(({ key }) => key === where.key);
    precondition(before && valueTag(deps, before));
    const result = await tx.values.set(deps.vault, { ...where, value, sensitive: false });
    if (result === 'full')
      throw new TrueupError(
        'too-large',
        `The store of ${where.host} is full. It takes ${limits.storeKeys} keys and ${limits.storeBytes} bytes.`,
      );
    if (result === 'written') await tx.dirty.mark([where.host]);
    return getValue({ store: tx, vault: deps.vault }, where);
  });
  await caughtUp(deps, where.host);
  return stored;
}

export async function deleteValue(
  deps: WriteDeps,
  { namespace, host, key }: Key,
  precondition: Precondition,
): Promise<void> {
  await deps.store.write(async (tx) => {
    precondition(valueTag(deps, await getValue({ store: tx, vault: deps.vault }, { namespace, host, key })));
    await tx.values.remove({ namespace, host, key });
    await tx.dirty.mark([host]);
  });
  await caughtUp(deps, host);
}
