import { messageOf } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import type { HostKey } from '@trueup/shared/protocol/host-key';
import type { Trust } from '@trueup/shared/protocol/messages';
import type { Identity, IdentityStore } from './identity.ts';
import type { Problems } from './problems.ts';
import { checkTrust } from './trust.ts';

export interface IdentityRenewalOptions {
  identity: Identity;
  store: IdentityStore;
  problems: Problems;
  log: Log;
}

/**
 * The host's identity as it changes. A change is used only once it is durable, and the server honours the old
 * key until the new one is used, so a crash at any point leaves a key that works.
 */
export class IdentityRenewal {
  readonly #options: IdentityRenewalOptions;
  #identity: Identity;
  #saving: Promise<unknown> = Promise.resolve();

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

  adoptKey(key: HostKey, credential: string): Promise<boolean> {
    return this.#store('key', { key, credential });
  }

  /** Resolves when no change is on its way to the disk. */
  async settled(): Promise<void> {
    await this.#saving;
  }

  #store(part: string, change: Partial<Identity>, check?: () => void): Promise<boolean> {
    const { store, problems, log } = this.#options;
    const saved = this.#saving.then(async () => {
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
    this.#saving = saved;
    return saved;
  }
}
