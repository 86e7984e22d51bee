import type { Progress } from '@trueup/shared/api/changes';
import type { CommandEntry, HostStatus } from '@trueup/shared/api/hosts';
import { formatDuration } from '@trueup/shared/duration';
import { table } from '../terminal/table.ts';
import { dim, section, type Text, yellow } from '../terminal/text.ts';
import { firstLine, policyName } from '../terminal/wording.ts';

type HostCommand = CommandEntry & { host?: string };

function ageOf({ since }: CommandEntry): string {
  return formatDuration(Math.max(1, Math.floor((Date.now() - Date.parse(since)) / 1000)) * 1000);
}

export function commandsOn(hosts: HostStatus[]): HostCommand[] {
  return hosts.flatMap(({ name, running = [] }) => running.map((each) => ({ host: name, ...each })));
}

/** Empty when nothing is running. */
export function runningSection(commands: HostCommand[] = []): Text[] {
  const rows = table(commands, {
    HOST: ({ host }) => host,
    RESOURCE: ({ resource }) => resource,
    POLICY: policyName,
    AGE: ageOf,
    NOTE: ({ abandoned }) => (abandoned ? yellow('abandoned') : ''),
    COMMAND: ({ command }) => firstLine(command),
  });
  const note = dim('An abandoned command belongs to a change that was undone. It ends by itself, or at its timeout.');
  return section('Running commands', commands.some(({ abandoned }) => abandoned) ? [...rows, note] : rows);
}

/**
 * The command that has run longest, of those that a host waits for if there are any. It opens the line of progress,
 * whose end a narrow terminal cuts off.
 */
export function runningInBrief({ running = [] }: Progress): string {
  const [first] = running.toSorted(
    (a, b) => Number(a.abandoned) - Number(b.abandoned) || a.since.localeCompare(b.since),
  );
  if (!first) return '';
  const others = running.length > 1 ? `, +${running.length - 1}` : '';
  return `[${first.host} ${first.resource} ${ageOf(first)}${others}] `;
}
