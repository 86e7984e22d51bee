import type { DnsClient } from './client.ts';
import { DnsError } from './dns-error.ts';
import type { Replacement } from './pack-updates.ts';
import { readByQueries } from './read-by-queries.ts';
import type { RecordSet } from './record-set.ts';
import { refused } from './refusals.ts';
import { updateZone } from './update-zone.ts';

export interface Change extends Replacement {
  held: RecordSet;
}

/** A server answers NOERROR and does nothing when a CNAME would share its name with other records (RFC 2136, 3.4.2.2). */
function mayBeIgnored({ record, values, held }: Change): boolean {
  return values.length > 0 && held.values.length === 0 && (held.aliased || record === 'CNAME');
}

function ignored({ owner, record }: Change): DnsError {
  const rival = record === 'CNAME' ? 'other records' : 'a CNAME';
  const rule = `${owner} has ${rival}, and a CNAME can't share its name`;
  return refused(`The server ignored the update: ${rule}. Remove what is there with "state: absent".`);
}

/** Returns the changes that failed. */
export async function changeZone(
  client: DnsClient,
  zone: string,
  changes: Change[],
): Promise<Map<Replacement, DnsError>> {
  // Removals go first, so that one batch can put a CNAME in the place of other records, or the reverse.
  const removals = changes.filter(({ values }) => values.length === 0);
  const failures = await updateZone(client, zone, removals.concat(changes.filter(({ values }) => values.length > 0)));
  const doubtful = changes.filter((change) => mayBeIgnored(change) && !failures.has(change));
  const sets = await readByQueries(client, zone, doubtful);
  for (const [index, change] of doubtful.entries()) {
    const set = sets[index];
    if (!(set instanceof DnsError) && set?.values.length === 0) failures.set(change, ignored(change));
  }
  return failures;
}
