import { setDefaultAutoSelectFamilyAttemptTimeout } from 'node:net';
import { limits } from '../limits.ts';

/**
 * Node tries a name's addresses in turn, and gives up on each but the last after 250 ms. With a longer round trip, the
 * one address that works is dropped just before it answers. This holds for every TCP connection of the process.
 */
export function allowSlowConnects(): void {
  setDefaultAutoSelectFamilyAttemptTimeout(limits.addressAttemptMs);
}
