import type { HostStatus } from '@trueup/shared/api/hosts';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Reads } from '../store/store.ts';

/** Adds who has the turn to the hosts that wait for it. Storing that would rewrite every waiting host at each turn. */
export async function withTurnHolders<Status extends HostStatus>(
  store: Reads<'reboots'>,
  hosts: Status[],
): Promise<Status[]> {
  if (!hosts.some(({ reboot }) => reboot?.phase === 'waiting')) return hosts;
  const holders = groupBy(await store.reboots.holders(), policyKey);
  return hosts.map((host) => {
    const { reboot } = host;
    if (reboot?.phase !== 'waiting') return host;
    const first = reboot.policies.flatMap((each) => holders.get(policyKey(each))?.slice(0, limits.namedTurns) ?? []);
    const names = new Set(first.map((each) => each.host).filter((name) => name !== host.name));
    return { ...host, reboot: { ...reboot, behind: [...names].slice(0, limits.namedTurns) } };
  });
}
