import { messageOf } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import type { HostKey } from '@trueup/shared/protocol/host-key';
import type { Trust } from '@trueup/shared/protocol/messages';
import pLimit from 'p-limit';
import type { Identity, IdentityStore } from '../identity/identity.ts';
import { checkTrust } from '../identity/identity.ts';
import type { Problems } from './problems.ts';

export interface IdentityRenewalOptions {
  identity: Identity;
  store: IdentityStore;
  problems: Problems;
  log: Log;
}

/**
 * Saves a new key, name or trust into the host's identity. A change is used only once it is on disk, and the server
 * accepts the old key until the new one is used, so a crash at any point leaves a key that works.
 */
export class IdentityRenewal {
  readonly #options: IdentityRenewalOptions;
  #identity: Identity;
  readonly #oneAtATime = pLimit(1);

  constructor(options: IdentityRenewalOptions) {
    this.#options = options;
    this.#identity = options.identity;
  }

  get identity(): Identity {
    return this.#identity;
  }

  adoptTrust(trust: Trust): Promise<boolean> {
    return this.#store('trust', { trust }, () => checkTrust(trust));
  }

  adoptName(name: string): Promise<boolean> {
    return this.#store('name', { name });
  }

  adoptKey(key: HostKey, credential: string): Promise<boolean> {
    return this.#store('key', { key, credential });
  }

  /** Resolves when the changes made so far have been saved, or have failed. */
  settled(): Promise<void> {
    return this.#oneAtATime(() => {});
  }

  #store(part: string, change: Partial<Identity>, check?: () => void): Promise<boolean> {
    const { store, problems, log } = this.#options;
    return this.#oneAtATime(async () => {
      try {
        check?.();
        const identity = { ...this.#identity, ...change };
        await store.save(identity);
        this.#identity = identity;
        problems.set(part, undefined);
        log.info({}, `Stored a new ${part}.`);
        return true;
      } catch (error) {
        const message = `The new ${part} was not stored. ${messageOf(error)}`;
        problems.set(part, { code: `${part}-not-stored`, message, fatal: false });
        log.error({}, message);
        return false;
      }
    });
  }
}
