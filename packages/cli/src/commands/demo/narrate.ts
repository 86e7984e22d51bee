import type { FleetEvent } from '@trueup/shared/api/activity';
import type { Client } from '../../api/client.ts';
import { followEvents } from '../../api/follow-events.ts';
import { stdout } from '../../terminal/output.ts';
import { indent, type Text } from '../../terminal/text.ts';
import { eventLines } from '../../views/activity.ts';
import { diffLines } from '../../views/changes.ts';

async function repairOf(client: Client, { host, data }: FleetEvent): Promise<Text[]> {
  const resource = String(data.resource);
  const { operations } = await client.call('GET /operations', { query: { host, resource } });
  return indent(diffLines(resource, operations.find(({ id }) => id === data.operation)?.diff), 4);
}

/** Prints what happens after the event `after`, with the diff of each repair, until the signal aborts. */
export async function narrate(client: Client, after: number, signal: AbortSignal): Promise<void> {
  for await (const event of followEvents(client, { after }, signal)) {
    if (event.type === 'host.status' || event.type === 'host.commands') continue;
    stdout.print([...eventLines(event), ...(event.type === 'drift.repaired' ? await repairOf(client, event) : [])]);
  }
}
