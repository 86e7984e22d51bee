import type { SecretEntry } from '@trueup/shared/api/namespaces';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Precondition } from '../common/refusal.ts';
import type { Vault } from '../common/vault.ts';
import { timestamp } from '../model/timestamp.ts';
import type { Reads, StoreOf } from '../store/store.ts';

type SecretRepositories = 'secrets' | 'namespaces' | 'revisions';

interface SecretName {
  namespace: string;
  name: string;
}

export const secretTag = ({ version }: SecretEntry): string => String(version);

export async function listSecrets(store: Reads<SecretRepositories>, namespace: string): Promise<SecretEntry[]> {
  const { revision } = await store.namespaces.get(namespace);
  const applied = new Map(
    revision === 0 ? [] : Object.entries((await store.revisions.get(namespace, revision)).secrets),
  );
  const rows = await store.secrets.current(namespace);
  return rows.map(({ name, version, at }) => ({
    name,
    version,
    appliedVersion: applied.get(name) ?? 0,
    updatedAt: timestamp(at),
  }));
}

/** An equal value makes a new version too, or the reply would confirm a guess. */
export function setSecret(
  store: StoreOf<SecretRepositories>,
  vault: Vault,
  { namespace, name }: SecretName,
  value: string,
  precondition: Precondition,
): Promise<SecretEntry> {
  return store.write(async (tx) => {
    if (!/^\w[\w.-]{0,127}$/.test(name)) {
      throw new TrueupError('invalid-request', 'The name of a secret is made of letters, digits, "_", "." and "-".');
    }
    const secrets = await listSecrets(tx, namespace);
    const before = secrets.find((each) => each.name === name);
    precondition(before && secretTag(before));
    if (!before && secrets.length >= limits.secrets) {
      throw new TrueupError('too-many', `A namespace can have ${limits.secrets} secrets at most.`);
    }
    const version = await tx.secrets.add(namespace, name, vault.seal(value));
    return { name, version, appliedVersion: before?.appliedVersion ?? 0, updatedAt: timestamp(tx.now) };
  });
}

export function deleteSecret(
  store: StoreOf<SecretRepositories>,
  { namespace, name }: SecretName,
  precondition: Precondition,
): Promise<void> {
  return store.write(async (tx) => {
    const secret = (await listSecrets(tx, namespace)).find((each) => each.name === name);
    if (!secret) throw new TrueupError('not-found', `There is no secret "${name}". See "trueup secret list".`);
    precondition(secretTag(secret));
    await tx.secrets.markDeleted(namespace, name);
  });
}
