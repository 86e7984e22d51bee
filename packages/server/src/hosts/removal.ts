// A host leaves the fleet in one way, whoever asks: an operator, the end of an ephemeral host's time (ephemeral.ts), or
// a new machine that takes its name. Its key is revoked and its state deleted. Nothing on the machine is undone.

import type { JsonObject } from '@trueup/shared/json';
import type { HostHead } from '../model/host.ts';
import type { AuditedWrite } from '../store/audit.ts';
import type { Tx } from '../store/store.ts';

export type RemovalRepositories = 'hosts' | 'rollouts' | 'audit';

export interface RemovalCause {
  message: string;
  data?: JsonObject;
  /** Who to name in an audit entry for each host. Left out where the request's own entry names the host. */
  by?: Pick<AuditedWrite, 'actor' | 'tokenId' | 'address'>;
}

/** For what the server does by itself. No token can have this name. */
export const byServer = { actor: '(server)', address: '' };

export async function removeHosts(
  tx: Tx<RemovalRepositories>,
  hosts: HostHead[],
  { message, data = {}, by }: RemovalCause,
): Promise<void> {
  if (hosts.length === 0) return;
  const names = hosts.map(({ name }) => name);
  await tx.hosts.remove(hosts);
  // Autoscaling replaces the hosts that a change breaks, and that must not let the change go on to all the others.
  await tx.rollouts.keepFailuresOf(hosts.flatMap(({ name, ephemeralMs }) => (ephemeralMs ? name : [])));
  await tx.rollouts.leave(undefined, names);
  const removed = new Set(names);
  await tx.rollouts.followHosts((name) => (removed.has(name) ? undefined : name));
  for (const host of names) tx.events.push({ type: 'host.removed', host, message, data });
  if (by) {
    await tx.audit.addAll(
      names.map((host) => ({ ...by, action: `DELETE /hosts/${host}`, host, details: data, outcome: 'succeeded' })),
    );
  }
  tx.hint({ type: 'connections', hosts: names });
}
