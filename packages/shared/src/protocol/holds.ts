// The rules that a server's holds and a host's own have in common. docs/holds.md explains them.
import { sha256 } from '../digest.ts';
import { TrueupError } from '../errors.ts';
import { limits } from '../limits.ts';
import type { Hold } from './catalog.ts';

export type IdentifiedHold = Hold & { id: string };

/**
 * An id is worked out and never stored, so the holds of earlier releases have one too, and both sides agree on it. The
 * reason is left out, because a server may shorten the one that a host reports.
 */
export function holdId({ resource, by, until }: Hold): string {
  return sha256(JSON.stringify([resource, by, until])).slice(0, 8);
}

export const withId = <Each extends Hold>(hold: Each): Each & IdentifiedHold => ({ ...hold, id: holdId(hold) });

/** The hold, made a millisecond longer for as long as one of the others has its id. */
export function distinctFrom<Each extends Hold>(others: Hold[], hold: Each): Each {
  const taken = new Set(others.map(holdId));
  let distinct = hold;
  while (taken.has(holdId(distinct))) distinct = { ...distinct, until: distinct.until + 1 };
  return distinct;
}

/**
 * The hold that has to go before `hold` can be added, if there is no room. That can only be one that the new one renews,
 * so a script may renew its hold for ever. Holds on resources never keep out a hold on the whole host.
 */
export function displacedBy<Each extends Hold>(holds: Each[], hold: Hold, mostOnResources: number): Each | undefined {
  const alike = holds.filter(({ resource }) => resource === hold.resource);
  const onResources = holds.filter(({ resource }) => resource !== undefined);
  const isCrowded = alike.length >= limits.holdsOnOneThing;
  if (!isCrowded && (hold.resource === undefined || onResources.length < mostOnResources)) return undefined;
  const [renewed] = alike
    .filter(({ by, until }) => by === hold.by && until <= hold.until)
    .sort((a, b) => a.until - b.until);
  if (renewed) return renewed;
  throw new TrueupError(
    'too-many-holds',
    isCrowded
      ? `${hold.resource ?? 'The host'} has ${limits.holdsOnOneThing} holds already. End some of them first.`
      : `A host takes ${mostOnResources} holds on resources. Pause all of it instead.`,
  );
}
