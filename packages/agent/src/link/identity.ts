import type { HostKey } from '@trueup/shared/protocol/host-key';
import type { Trust } from '@trueup/shared/protocol/messages';

/** What is stored before enrolling, so that a lost reply is harmless: the same key can ask again. */
export interface Applicant {
  name: string;
  key: HostKey;
  /** Keys the engine's digests of secrets. It stays the same when the key is replaced. */
  digestKey: string;
}

export interface Identity extends Applicant {
  credential: string;
  trust: Trust;
  /** The join token's address, which is known to have worked from this host. */
  joinedAt: string;
}

export interface IdentityStore {
  load(): Promise<Applicant | Identity | undefined>;
  /** Atomic, and durable when it resolves. */
  save(identity: Applicant | Identity): Promise<void>;
}

export function isEnrolled(stored: Applicant | Identity | undefined): stored is Identity {
  return stored !== undefined && 'credential' in stored;
}

export function serverUrls({ trust, joinedAt }: Identity): string[] {
  return [...new Set([...trust.urls, joinedAt])];
}
