import type { HostHead } from './host.ts';

/** What hosts should have now. Authorities go by `authorityId`. */
export interface KeyPolicy {
  /** The newest authority. */
  authority: string;
  /** False when the system's own authorities vouch for the server, so that hosts are given none. */
  isPinned: boolean;
  /** Keys made before this time are too old. */
  keyedAfter: number;
}

/** Short, since it is stored for every host. It only tells the fleet's own authorities apart. */
export const authorityId = (fingerprint: string): string => fingerprint.slice(0, 16);

export function needsNewKey(host: HostHead, policy: KeyPolicy): boolean {
  return (
    host.rekey === true || host.signer !== policy.authority || (host.keyedAt ?? host.enrolledAt) < policy.keyedAfter
  );
}

/** Which authorities a host trusts is known only from its last hello. A new key makes it send another. */
export function isBehind(host: HostHead, { authority, isPinned }: KeyPolicy): boolean {
  return host.signer !== authority || (isPinned && !host.trusts?.includes(authority));
}
