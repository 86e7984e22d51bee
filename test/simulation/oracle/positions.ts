import type { Checkpoint } from '@trueup/shared/protocol/report';
import type { Stored } from './stored.ts';

export const checkpointKey = ({ connection, seq }: { connection: string; seq: number }) => `${connection}.${seq}`;

/** Invariant 1, in the store. `arrived` has every checkpoint that has reached a server. */
export function wentBack(before: Stored, after: Stored, arrived: Map<string, Checkpoint>): string | undefined {
  for (const [name, now] of after.hosts) {
    const was = before.hosts.get(name);
    if (!was || was === now) continue;
    if (now.desired.version < was.desired.version) {
      return `${name}'s stored catalog went from version ${was.desired.version} to ${now.desired.version}.`;
    }
    if (now.desired.id !== was.desired.id && now.desired.version === was.desired.version) {
      return `${name} was given two catalogs of version ${now.desired.version}.`;
    }
    if (now.epoch < was.epoch || (now.epoch === was.epoch && now.seq < was.seq)) {
      return `${name}'s stored position went from ${was.epoch}.${was.seq} to ${now.epoch}.${now.seq}.`;
    }
    if (now.seq === 0 || (now.epoch === was.epoch && now.seq === was.seq)) continue;
    // The numbers alone would not show a report that was taken from an older connection.
    if (JSON.stringify(arrived.get(checkpointKey(now))?.agent) !== JSON.stringify(now.report?.agent)) {
      return `${name}'s report at ${now.epoch}.${now.seq} is from a checkpoint of an earlier epoch.`;
    }
  }
  return undefined;
}
