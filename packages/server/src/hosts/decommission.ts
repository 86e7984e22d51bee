// To decommission a host is to remove it, and to leave an order for its agent: stop, and wipe your state. The agent gets
// the order in answer to its next hello, so it is the same for a host that is connected and for one that returns in a year.
// It confirms after the wipe. By then it has no key, so the order comes with a receipt that any server can check.

import type { Decommission } from '@trueup/shared/api/host-lifecycle';
import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { readPage } from '../common/page.ts';
import type { Vault } from '../common/vault.ts';
import type { HostHead } from '../model/host.ts';
import { timestamp } from '../model/timestamp.ts';
import type { DecommissionOrder } from '../store/hosts/decommissions.ts';
import type { Reads, StoreOf } from '../store/store.ts';

export const takesDecommission = (features: string[] | undefined): boolean =>
  features?.includes('decommission') ?? false;

/** Of a host that has never connected nothing is known, so it gets the benefit of the doubt. */
export const canDecommission = ({ epoch, features }: HostHead): boolean => epoch === 0 || takesDecommission(features);

export function orderFor(host: HostHead, by: string, now: number): DecommissionOrder {
  const { enrolment, name, publicKey, nextKey } = host;
  const keys = nextKey ? [publicKey, nextKey] : [publicKey];
  return { enrolment, host: name, by, orderedAt: now, isAble: canDecommission(host), keys };
}

export const receiptFor = (vault: Vault, enrolment: string): string =>
  `${enrolment}~${vault.sign(`decommission ${enrolment}`)}`;

/** Throws for anything but a receipt that a server of this store gave out. */
export function enrolmentIn(vault: Vault, receipt: string): string {
  const [enrolment = ''] = receipt.split('~');
  // Comparing digests takes the same time wherever the texts differ.
  if (sha256(receiptFor(vault, enrolment)) === sha256(receipt)) return enrolment;
  throw new TrueupError('unauthenticated', 'This server gave out no such receipt.');
}

export function confirmDecommissions(store: StoreOf<'decommissions'>, enrolments: string[]): Promise<undefined[]> {
  return store.write(async (tx) => {
    for (const enrolment of enrolments) {
      const host = await tx.decommissions.confirm(enrolment);
      const message = 'Its agent has stopped, and has wiped its key, journal and secrets.';
      if (host !== undefined) tx.events.push({ type: 'host.decommissioned', host, message });
    }
    return enrolments.map(() => undefined);
  });
}

function entryOf({ host, enrolment, by, orderedAt, confirmedAt, isAble }: DecommissionOrder): Decommission {
  const order = { host, enrolment, by, orderedAt: timestamp(orderedAt) };
  if (confirmedAt === undefined) return { ...order, status: isAble ? 'waiting' : 'unable' };
  return { ...order, status: 'confirmed', confirmedAt: timestamp(confirmedAt) };
}

export async function listDecommissions(
  store: Reads<'decommissions'>,
  query: QueryOf<'GET /decommissions'>,
): Promise<ReplyOf<'GET /decommissions'>> {
  const [host = '', enrolment = ''] = query.cursor?.split('/') ?? [];
  const read = (limit: number) => store.decommissions.list(query.confirmed, { host, enrolment }, limit);
  const { rows, nextCursor } = await readPage(query, read, (row) => `${row.host}/${row.enrolment}`);
  return { decommissions: rows.map(entryOf), nextCursor };
}
