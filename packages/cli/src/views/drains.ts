import type { Drain } from '@trueup/shared/api/drains';
import type { HostStatus } from '@trueup/shared/api/hosts';
import { describeAwaited, describeHolders, unreadDrainWarning } from '@trueup/shared/drain-wording';
import { table } from '../terminal/table.ts';
import { hanging, section, type Text, yellow } from '../terminal/text.ts';
import { firstLine, localTime, nameSome, policyName, relativeTime } from '../terminal/wording.ts';

/** For a row of a table of hosts. */
export function drainNote({ draining, undraining }: HostStatus): string {
  const drain = draining ?? undraining;
  if (!drain) return '';
  const by = draining ? ` by ${describeHolders(drain)} since ${localTime(drain.since ?? '')}` : '';
  if (drain.complete) return `drained${by}${drain.unread ? ', but no catalog changed' : ''}`;
  const readers = [...new Set(drain.waitingFor.map(({ host, reason }) => `${host} (${reason})`))];
  const awaited = readers.length > 0 ? nameSome(readers) : describeAwaited(drain);
  return `${draining ? 'draining' : 'undraining'}${by}, waits for ${awaited}`;
}

export function awaitedLines(drain: Drain): Text[] {
  if (drain.complete) return [];
  if (drain.waitingFor.length === 0) return [`It waits for ${describeAwaited(drain)}.`];
  const readers = table(drain.waitingFor, {
    'WAITS FOR': ({ host }) => host,
    POLICY: policyName,
    REASON: ({ reason }) => reason,
    NOTE: ({ message }) => firstLine(message),
  });
  return drain.waitsForOthers ? [...readers, 'It waits for other readers too.'] : readers;
}

export function drainSection({ draining, undraining }: HostStatus): Text[] {
  const drain = draining ?? undraining;
  if (!drain) return [];
  const since = `since ${localTime(drain.since ?? '')} (${relativeTime(drain.since ?? '')})`;
  const by = draining ? `By ${describeHolders(drain)}, ${since}.` : `Undrained ${since}.`;
  return section(draining ? 'Draining' : 'Undraining', [
    `${by} It is ${drain.complete ? '' : 'not '}complete.`,
    ...awaitedLines(drain),
    ...(drain.unread ? hanging(yellow('warning: '), unreadDrainWarning) : []),
  ]);
}
