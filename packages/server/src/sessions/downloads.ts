import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import type { BlobRef } from '@trueup/shared/protocol/catalog';
import { digestsOf } from '../catalogs/issue.ts';
import type { Vault } from '../common/vault.ts';
import type { HostHead } from '../model/host.ts';
import type { Reads } from '../store/store.ts';

/** The token is valid as long as the connection lasts, and any server can check it. */
export function downloadToken(vault: Vault, { name, connection }: HostHead): string {
  return `${name}~${vault.sign(`download ${name} ${connection}`)}`;
}

/** A host may have only the files that its catalog names, or an order that it has been given and has not finished. */
export async function blobFor(
  { store, vault }: { store: Reads<'hosts' | 'rendered' | 'runs'>; vault: Vault },
  token: string,
  digest: string,
): Promise<BlobRef & { host: string }> {
  const [name = ''] = token.split('~');
  const host = (await store.hosts.byName([name])).get(name);
  // Comparing digests takes the same time wherever the texts differ.
  if (!host?.server || sha256(downloadToken(vault, host)) !== sha256(token)) {
    throw new TrueupError('unauthenticated', 'The download token is not that of a current connection.');
  }
  const orders = (await store.runs.openRowsOf([name])).flatMap((row) =>
    row.phase === 'handed' && row.enrolment === host.enrolment ? (row.digest ?? []) : [],
  );
  const named = host.ahead ? [] : await store.rendered.blobs([...digestsOf(host.desired), ...orders]);
  const blob = named.find((each) => each.digest === digest);
  if (!blob) throw new TrueupError('not-found', "This host's catalog names no such file.");
  return { ...blob, host: name };
}
