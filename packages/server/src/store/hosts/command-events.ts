import type { HostStatus } from '@trueup/shared/api/hosts';
import { nameCommands } from '../../model/running-commands.ts';
import type { Write } from '../write.ts';

/** A `host.commands` event for each namespace whose running commands differ, so that no reader learns of another's. */
export function commandEvents(before: HostStatus | undefined, now: HostStatus): Write['events'] {
  if (!before?.running && !now.running) return [];
  const [earlier, running] = [before?.running ?? [], now.running ?? []];
  return [...new Set([...earlier, ...running].map(({ namespace }) => namespace))].flatMap((namespace) => {
    const [was = [], is = []] = [earlier, running].map((all) => all.filter((each) => each.namespace === namespace));
    if (JSON.stringify(was) === JSON.stringify(is)) return [];
    const none = now.connected ? 'Its commands have ended.' : 'It went offline while a command was running.';
    return {
      type: 'host.commands',
      host: now.name,
      namespace,
      message: nameCommands(is) ?? none,
      data: { running: is },
    };
  });
}
