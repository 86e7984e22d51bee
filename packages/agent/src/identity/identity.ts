import { TrueupError } from '@trueup/shared/errors';
import { certificatesIn } from '@trueup/shared/protocol/fingerprint';
import type { HostKey } from '@trueup/shared/protocol/host-key';
import type { Trust } from '@trueup/shared/protocol/messages';

/** Saved before the host enrols. If the server's reply is lost, the host asks again with the same key. */
export interface PendingIdentity {
  name: string;
  key: HostKey;
  /** The key of the engine's digests of secrets. It stays the same when `key` is replaced. */
  digestKey: string;
}

export interface Identity extends PendingIdentity {
  credential: string;
  trust: Trust;
  /** The address at which the host joined, which is known to have worked from here. */
  joinedAt: string;
}

export interface IdentityStore {
  load(): Promise<PendingIdentity | Identity | undefined>;
  /** Atomic, and durable when it resolves. */
  save(identity: PendingIdentity | Identity): Promise<void>;
  /** The folder of the journal beside the identity, if there is one. */
  journal?(): Promise<string | undefined>;
}

export function isEnrolled(stored: PendingIdentity | Identity | undefined): stored is Identity {
  return stored !== undefined && 'credential' in stored;
}

export function serverUrls({ trust, joinedAt }: Identity): string[] {
  return [...new Set([...trust.urls, joinedAt])];
}

export function checkServerUrl(url: string): void {
  if (!URL.canParse(url) || !['https:', 'http:'].includes(new URL(url).protocol)) {
    throw new TrueupError('invalid-url', `${JSON.stringify(url.slice(0, 200))} is not an http or https address.`);
  }
}

/** Called before new addresses and authorities are saved, because unusable ones would cut the host off for good. */
export function checkTrust({ urls, ca }: Trust): void {
  urls.forEach(checkServerUrl);
  if (ca !== '' && certificatesIn(ca).length === 0) {
    throw new TrueupError('invalid-trust', "The server's list of authorities holds no certificate.");
  }
}
