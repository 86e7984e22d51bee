import { WorkQueue } from '@trueup/shared/work-queue';
import type { Core } from '../core.ts';
import type { Authority } from './authority.ts';
import type { OutsideTls } from './outside-tls.ts';

/** How late a server hears of a step of the CA's rotation, if the hint was lost. */
const pollMs = 5000;

/** What agents and operators are told to trust. Empty stands for their system's authorities. */
export function trustedAuthorities({ all }: Authority, { ca, anchor }: OutsideTls): string {
  return anchor === '' ? '' : all.map(({ certificate }) => certificate).join('') + ca;
}

export interface TrustKeeper {
  /** Resolves when what rests on the trust has caught up with the store. */
  update(): Promise<void>;
  stop(): Promise<void>;
}

/** Keeps this server's copy of the CA current, and after each look lets `follow` bring the rest up to it. */
export function keepTrust(core: Core, follow: () => Promise<void>): TrustKeeper {
  let updating: Promise<unknown> = Promise.resolve();
  const update = (): Promise<void> => {
    const updated = updating.then(() => core.authority.refresh()).then(follow);
    updating = updated.catch(() => {});
    return updated;
  };
  const queue = new WorkQueue<'trust'>({
    clock: core.clock,
    async work() {
      await update();
      queue.addAfter('trust', pollMs);
    },
    onError: (err) => core.signal.aborted || core.log.error({ err }, 'The certificates could not be updated.'),
  });
  queue.addAfter('trust', pollMs);
  const unsubscribe = core.store.onHint(({ type }) => type === 'authorities' && queue.add('trust'));
  return {
    update,
    stop() {
      unsubscribe();
      return queue.stop();
    },
  };
}
