import { writeValue } from './record-data.ts';
import type { SetName } from './record-set.ts';
import { MessageWriter, type Request } from './request.ts';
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
export function packUpdate(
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
