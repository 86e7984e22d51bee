import type { DnsClient } from './client.ts';
import { caught, DnsError } from './dns-error.ts';
import { readByQueries } from './read-zone.ts';
import { writeValue } from './record-data.ts';
import type { RecordSet, SetName } from './record-set.ts';
import { refused, requireUpdated } from './refusals.ts';
import { existenceTest, MessageWriter, type Request } from './request.ts';
import { classCodes, countOffsets, typeCodes, updateOpcode } from './wire.ts';

/** With no values, it removes the set. */
export interface Replacement extends SetName {
  values: string[];
  ttl: number;
}

/** Deleting the set and adding to it in one message is atomic, and doing it twice is the same as once. */
function writeReplacement(writer: MessageWriter, { owner, record, values, ttl }: Replacement): void {
  writer.wholeSet(owner, typeCodes[record]);
  for (const value of values) {
    writer.name(owner).uint16(typeCodes[record]).uint16(classCodes.IN).uint32(ttl).uint16(0);
    const dataStart = writer.length;
    writeValue(writer, record, value);
    writer.patch(dataStart - 2, writer.length - dataStart);
  }
}

/** One update of at most `room` bytes, with as many whole replacements as fit, taken in order. */
function packUpdate(
  zone: string,
  replacements: readonly Replacement[],
  room: number,
): { request: Request; count: number } {
  const writer = new MessageWriter(room).start(updateOpcode, zone, typeCodes.SOA);
  let { length } = writer;
  let count = 0;
  let records = 0;
  for (const replacement of replacements) {
    writeReplacement(writer, replacement);
    if (writer.overflowed) break;
    length = writer.length;
    records += 1 + replacement.values.length;
    count++;
  }
  writer.patch(countOffsets.authority, records);
  return { request: { bytes: writer.finish(length), name: zone, type: typeCodes.SOA }, count };
}

/** Sends replacements in order, each message after the reply to the one before. Returns those that failed. */
async function updateZone(
  client: DnsClient,
  zone: string,
  replacements: Replacement[],
): Promise<Map<Replacement, DnsError>> {
  const failures = new Map<Replacement, DnsError>();
  let zoneRefusal: Promise<DnsError | undefined> | undefined;

  function send(request: Request): Promise<DnsError | undefined> {
    return client
      .ask(request)
      .then(requireUpdated)
      .then(() => undefined, caught);
  }

  /** An update that changes nothing shows whether the server would refuse any, which no splitting could mend. */
  async function isDownToARecord(error: DnsError): Promise<boolean> {
    if (error.code !== 'dns-refused') return false;
    zoneRefusal ??= send(existenceTest(zone, zone, typeCodes.SOA));
    return (await zoneRefusal)?.message !== error.message;
  }

  /** A server takes a message whole or not at all, so halving a refused one finds the records that it objects to. */
  async function sendOrSplit(request: Request, part: Replacement[]): Promise<void> {
    const error = await send(request);
    if (!error) return;
    if (part.length > 1 && (await isDownToARecord(error))) {
      const half = Math.ceil(part.length / 2);
      await sendAll(part.slice(0, half));
      await sendAll(part.slice(half));
    } else for (const replacement of part) failures.set(replacement, error);
  }

  async function sendAll(waiting: Replacement[]): Promise<void> {
    for (let first = waiting[0]; first; first = waiting[0]) {
      const { request, count } = packUpdate(zone, waiting, client.room);
      const part = waiting.splice(0, Math.max(count, 1));
      if (count > 0) await sendOrSplit(request, part);
      else failures.set(first, refused("The record set doesn't fit in one DNS message of 64 kB."));
    }
  }

  await sendAll([...replacements]);
  return failures;
}

export interface Change extends Replacement {
  current: RecordSet;
}

/** A server answers NOERROR and does nothing when a CNAME would share its name with other records (RFC 2136, 3.4.2.2). */
function mayBeIgnored({ record, values, current }: Change): boolean {
  return values.length > 0 && current.values.length === 0 && (current.aliased || record === 'CNAME');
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
  const unverified = changes.filter((change) => mayBeIgnored(change) && !failures.has(change));
  const sets = await readByQueries(client, zone, unverified);
  for (const [index, change] of unverified.entries()) {
    const set = sets[index];
    if (!(set instanceof DnsError) && set?.values.length === 0) failures.set(change, ignored(change));
  }
  return failures;
}
