import type { HoldEntry, HostStatus } from '@trueup/shared/api/hosts';
import { isEndless } from '@trueup/shared/endless';
import { hanging, type Text, yellow } from '../terminal/text.ts';
import { localTime, nameSome, shellWord } from '../terminal/wording.ts';

/** A server of 0.1.0 gives no id, and doesn't say whether a hold is delivered. */
export function describeHold({ id, resource, reason, until, by, setOn, delivered }: HoldEntry): string {
  const marks = [id && `hold ${id}`, setOn === 'host' && 'set on the host', delivered === false && 'not yet delivered'];
  const aside = marks.filter(Boolean).join(', ');
  return `${resource ?? 'all'} held by ${by} until ${isEndless(until) ? 'resumed' : localTime(until)}${aside && ` (${aside})`}${reason ? `: ${reason}` : ''}`;
}

/** A line for each hold, and for each that the host has yet to let go of. */
export function holdLines({ holds, endedHolds = [] }: HostStatus): string[] {
  return [
    ...holds.map(describeHold),
    ...endedHolds.map(
      ({ id, resource, until }) =>
        `${resource ?? 'all'} still held until the resume is delivered${isEndless(until) ? '' : `, or ${localTime(until)}`} (hold ${id})`,
    ),
  ];
}

const undelivered = ({ holds }: HostStatus): HoldEntry[] => holds.filter(({ delivered }) => delivered === false);

/** The command that sets the same hold on the host itself. */
function pauseOnHost({ resource, until }: HoldEntry): string {
  const minutes = isEndless(until) ? 24 * 60 : Math.max(1, Math.ceil((Date.parse(until) - Date.now()) / 60_000));
  const left = minutes > 120 ? `${Math.ceil(minutes / 60)}h` : `${minutes}m`;
  return `trueup-agent pause --for ${left}${resource === undefined ? '' : ` --resource ${shellWord(resource)}`}`;
}

/** What to do about holds that these hosts don't have yet. */
export function deliveryAdvice(hosts: HostStatus[]): Text[] {
  const waiting = hosts.filter((host) => undelivered(host).length > 0);
  const holds = waiting.flatMap(undelivered);
  const [hold] = holds;
  if (!hold) return [];
  const subject = holds.length === 1 ? 'A hold is' : 'Holds are';
  const names = nameSome(waiting.map(({ name, connected }) => (connected ? name : `${name} (offline)`)));
  const command = holds.length === 1 ? pauseOnHost(hold) : 'trueup-agent pause --for DURATION';
  return hanging(
    yellow('warning: '),
    `${subject} not yet delivered to ${names}, where the agent may still undo your edits.\nTo stop it now, run there: ${command}`,
  );
}
