// Asks sssd, over its own D-Bus socket, whether a domain is online. `sssctl` is often not installed, and it starts an
// sssd that was stopped.
import { limits } from '@trueup/shared/limits';
import { callMethod } from '../dbus.ts';

/** Throws if sssd gives no answer. */
export async function isDomainOnline(socketPath: string, domain: string): Promise<boolean> {
  const escaped = domain.replace(/[^A-Za-z0-9]/g, (one) => `_${one.charCodeAt(0).toString(16)}`);
  const iface = 'sssd.DataProvider.Backend';
  const call = { destination: `sssd.domain_${escaped}`, path: '/sssd', iface, member: 'IsOnline', argument: domain };
  const [isOnline] = await callMethod(socketPath, call, { timeoutMs: limits.fileToolMs });
  return isOnline === true;
}
