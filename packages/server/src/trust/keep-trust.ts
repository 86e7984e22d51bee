import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import pLimit from 'p-limit';
import { authorityId, type KeyPolicy } from '../model/key-rotation.ts';
import { keepRunning } from '../store/keep-running.ts';
import type { Hints } from '../store/store.ts';
import type { Authority } from './authority.ts';
import type { OutsideTls } from './outside-tls.ts';

/** How late a server hears of a step of the CA's rotation, if the hint was lost. */
const pollMs = 5000;
const defaultKeyAgeMs = 90 * 86_400_000;

/** What agents and operators are told to trust. Empty stands for their system's authorities. */
export function trustedAuthorities({ all }: Authority, { ca, anchor }: OutsideTls): string {
  return anchor === '' ? '' : all.map(({ certificate }) => certificate).join('') + ca;
}

/** What hosts' keys and credentials should be like now. */
export function keyPolicyOf(
  { newest }: Authority,
  outside: OutsideTls,
  now: number,
  keyAgeMs = defaultKeyAgeMs,
): KeyPolicy {
  return { authority: authorityId(newest.fingerprint), isPinned: outside.anchor !== '', keyedAfter: now - keyAgeMs };
}

interface TrustDeps {
  authority: Authority;
  store: Hints;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
  /** Called after each read of the stored authorities, to update what depends on them. */
  follow(): Promise<void>;
}

export interface TrustKeeper {
  /** Resolves when the authorities and `follow` have caught up with the store. */
  update(): Promise<void>;
  stop(): Promise<void>;
}

/** Keeps this server's copy of the CA current. */
export function keepTrust({ authority, store, clock, log, signal, follow }: TrustDeps): TrustKeeper {
  const oneAtATime = pLimit(1);
  const update = (): Promise<void> => oneAtATime(() => authority.refresh().then(follow));
  const stop = keepRunning(store, clock, {
    firstInMs: pollMs,
    wakesOn: ({ type }) => type === 'authorities',
    run: () => update().then(() => pollMs),
    onError: (err) => signal.aborted || log.error({ err }, 'The certificates could not be updated.'),
  });
  return { update, stop };
}
