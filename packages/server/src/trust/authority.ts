import { createPrivateKey, type KeyObject, sign, verify, X509Certificate } from 'node:crypto';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import type { Identity } from '../hosts/host.ts';
import { readSetting, writeSetting } from '../store/settings.ts';
import type { Store } from '../store/store.ts';
import { createAuthority, type KeyedCertificate } from './certificates.ts';
import type { Vault } from './vault.ts';

// The prefix keeps a credential's signature from passing for a certificate's.
const signedText = (payload: string): Buffer => Buffer.from(`trueup host credential\0${payload}`);

/** What a credential says. It proves nothing until `Authority.signed` holds. */
export function readCredential(credential: string): Identity | undefined {
  try {
    const claimed: unknown = JSON.parse(Buffer.from(credential.split('.')[0] ?? '', 'base64url').toString());
    if (!isJsonObject(claimed) || typeof claimed.keySerial !== 'number') return undefined;
    const texts = [claimed.name, claimed.enrolment, claimed.publicKey];
    if (!texts.every((text) => typeof text === 'string' && /^[\w.-]{1,253}$/.test(text))) return undefined;
    return claimed as unknown as Identity;
  } catch {
    return undefined;
  }
}

/** The fleet's CA. It signs the servers' certificates and the hosts' credentials. */
export class Authority {
  readonly #signingKey: KeyObject;
  readonly #certificate: X509Certificate;

  constructor(readonly current: KeyedCertificate) {
    this.#signingKey = createPrivateKey(current.privateKey);
    this.#certificate = new X509Certificate(current.certificate);
  }

  static async open(store: Store, vault: Vault, now: number): Promise<Authority> {
    if (!(await readSetting(store.db, 'authorities'))) {
      const { certificate, privateKey } = await createAuthority(now);
      await store.write(async (tx) => {
        if (await readSetting(tx.db, 'authorities')) return;
        await writeSetting(tx, 'authorities', [{ certificate, sealedKey: vault.seal(privateKey) }]);
      });
    }
    const [stored] = (await readSetting(store.db, 'authorities')) ?? [];
    try {
      return new Authority({ certificate: stored?.certificate ?? '', privateKey: vault.open(stored?.sealedKey ?? '') });
    } catch {
      throw new TrueupError(
        'wrong-master-key',
        "master.key in the data folder doesn't open this store. Copy it from the server that made the store.",
      );
    }
  }

  fingerprint(): string {
    return sha256(this.#certificate.raw);
  }

  issue({ name, enrolment, keySerial, publicKey, labels }: Identity): string {
    const identity: Identity = { name, enrolment, keySerial, publicKey, labels };
    const payload = Buffer.from(JSON.stringify(identity)).toString('base64url');
    return `${payload}.${sign('sha256', signedText(payload), this.#signingKey).toString('base64url')}`;
  }

  signed(credential: string): boolean {
    const [payload = '', signature = ''] = credential.split('.');
    return verify('sha256', signedText(payload), this.#certificate.publicKey, Buffer.from(signature, 'base64url'));
  }
}
