// The fleet has its own certificate authority (CA). It signs each server's TLS certificate (server-tls.ts), and each
// host's credential, which binds the host's name to its public key. The CA lives in the store, with its private key
// sealed by the master key (master-key.ts), and each server keeps a copy current (keep-trust.ts). While the CA is
// rotated there are two (rotation.ts). An operator may bring a certificate from elsewhere instead (outside-tls.ts).

import { createPrivateKey, type KeyObject, sign, verify, X509Certificate } from 'node:crypto';
import { sha256 } from '@trueup/shared/digest';
import { isEndless } from '@trueup/shared/endless';
import { TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import pLimit from 'p-limit';
import type { Vault } from '../common/vault.ts';
import type { HostHead, Identity } from '../model/host.ts';
import { authorityId } from '../model/key-rotation.ts';
import type { StoredAuthority } from '../store/settings.ts';
import type { StoreOf } from '../store/store.ts';
import { createAuthority, type KeyedCertificate } from './certificates.ts';

// The prefix keeps a credential's signature from passing for a certificate's.
const signedText = (payload: string): Buffer => Buffer.from(`trueup host credential\0${payload}`);

/** All that is needed to take a host in again, should a restored store not know it. */
export interface Claims extends Identity {
  /** It joined paused, and had not been resumed when this was signed. */
  paused?: true;
}

export function claimsOf({ name, enrolment, keySerial, publicKey, labels, ephemeralMs, desired }: HostHead): Claims {
  const paused = desired.holds.some(({ resource, until }) => resource === undefined && isEndless(until)) || undefined;
  return { name, enrolment, keySerial, publicKey, labels, ephemeralMs, paused };
}

/** What a credential says. It proves nothing until `Authority.signerOf` finds its signer. */
export function readCredential(credential: string): Claims | undefined {
  try {
    const claimed: unknown = JSON.parse(Buffer.from(credential.split('.')[0] ?? '', 'base64url').toString());
    if (!isJsonObject(claimed) || typeof claimed.keySerial !== 'number') return undefined;
    const texts = [claimed.name, claimed.enrolment, claimed.publicKey];
    if (!texts.every((text) => typeof text === 'string' && /^[\w.-]{1,253}$/.test(text))) return undefined;
    return claimed as unknown as Claims;
  } catch {
    return undefined;
  }
}

interface Signer extends KeyedCertificate {
  fingerprint: string;
  signingKey: KeyObject;
  parsed: X509Certificate;
  isNext: boolean;
}

function signerOf(vault: Vault, { certificate, sealedKey, isNext = false }: StoredAuthority): Signer {
  try {
    const [privateKey, parsed] = [vault.open(sealedKey), new X509Certificate(certificate)];
    return {
      certificate,
      privateKey,
      parsed,
      isNext,
      fingerprint: sha256(parsed.raw),
      signingKey: createPrivateKey(privateKey),
    };
  } catch {
    throw new TrueupError(
      'wrong-master-key',
      "master.key in the data folder doesn't open this store. Copy it from the server that made the store.",
    );
  }
}

export async function newStoredAuthority(vault: Vault, now: number): Promise<StoredAuthority> {
  const { certificate, privateKey } = await createAuthority(now);
  return { certificate, sealedKey: vault.seal(privateKey) };
}

/** This server's copy of the fleet's CA, and during a rotation of both. It signs servers and hosts. */
export class Authority {
  #stored = '';
  #signers: Signer[] = [];
  readonly #oneAtATime = pLimit(1);

  private constructor(
    private readonly store: StoreOf<'settings'>,
    private readonly vault: Vault,
  ) {}

  static async open(store: StoreOf<'settings'>, vault: Vault, now: number): Promise<Authority> {
    if (!(await store.settings.get('authorities'))) {
      const first = await newStoredAuthority(vault, now);
      await store.write(async (tx) => {
        if (!(await tx.settings.get('authorities'))) await tx.settings.set('authorities', [first]);
      });
    }
    const authority = new Authority(store, vault);
    await authority.refresh();
    return authority;
  }

  /** Reads take turns, so that an older one never replaces a newer one. */
  refresh(): Promise<void> {
    return this.#oneAtATime(async () => {
      const stored = await this.store.settings.get('authorities');
      if (!stored || JSON.stringify(stored) === this.#stored) return;
      this.#signers = stored.map((each) => signerOf(this.vault, each));
      this.#stored = JSON.stringify(stored);
    });
  }

  /** It signs the servers' certificates. */
  get current(): Signer {
    return this.#signers[0] as Signer;
  }

  /** It signs the hosts' credentials. */
  get newest(): Signer {
    return this.#signers.find(({ isNext }) => isNext) ?? this.current;
  }

  /** The one in use first. */
  get byUse(): Signer[] {
    return this.#signers;
  }

  /** Oldest first, so that a switch changes nothing that hosts have stored. */
  get all(): Signer[] {
    return this.current.isNext ? this.#signers.toReversed() : this.#signers;
  }

  issue({ name, enrolment, keySerial, publicKey, labels, ephemeralMs, paused }: Claims): string {
    const claims: Claims = { name, enrolment, keySerial, publicKey, labels, ephemeralMs, paused };
    const payload = Buffer.from(JSON.stringify(claims)).toString('base64url');
    return `${payload}.${sign('sha256', signedText(payload), this.newest.signingKey).toString('base64url')}`;
  }

  /** The id of the authority that signed it, if one did. */
  signerOf(credential: string): string | undefined {
    const [payload = '', signature = ''] = credential.split('.');
    const signer = this.#signers.find(({ parsed }) =>
      verify('sha256', signedText(payload), parsed.publicKey, Buffer.from(signature, 'base64url')),
    );
    return signer && authorityId(signer.fingerprint);
  }
}
