import { canonicalValue, type RecordKind } from '@trueup/shared/resources/dns-values';
import { malformed } from './dns-error.ts';
import { readName, type WireRecord } from './reply.ts';
import type { MessageWriter } from './request.ts';

const longestString = 255;

function writeText(writer: MessageWriter, value: string): void {
  const text = Buffer.from(value);
  let at = 0;
  do {
    const piece = text.subarray(at, at + longestString);
    writer.raw(Uint8Array.of(piece.length)).raw(piece);
    at += longestString;
  } while (at < text.length);
}

function writeIPv6(writer: MessageWriter, value: string): void {
  const [head = [], tail = []] = value.split('::').map((half) => half.split(':').filter(Boolean));
  const zeros = Array<string>(8 - head.length - tail.length).fill('0');
  for (const group of [...head, ...zeros, ...tail]) writer.uint16(Number.parseInt(group, 16));
}

/** Writes one canonical value. */
export function writeValue(writer: MessageWriter, record: RecordKind, value: string): void {
  if (record === 'TXT') writeText(writer, value);
  else if (record === 'A') writer.uint32(value.split('.').reduce((sum, octet) => sum * 256 + Number(octet), 0));
  else if (record === 'AAAA') writeIPv6(writer, value);
  else {
    const numbers = value.split(' ');
    const target = numbers.pop() ?? '';
    for (const number of numbers) writer.uint16(Number(number));
    // RFC 2782 forbids compressing the target of an SRV.
    writer.name(target === '.' ? '' : target, record !== 'SRV');
  }
}

/** The strings of one record are joined: where a long value was split means nothing. */
function readText(bytes: Buffer, { dataStart, end }: WireRecord): string | undefined {
  const pieces: Buffer[] = [];
  let at = dataStart;
  while (at < end) {
    const next = at + 1 + bytes.readUInt8(at);
    pieces.push(bytes.subarray(at + 1, next));
    at = next;
  }
  return at === end ? Buffer.concat(pieces).toString() : undefined;
}

function readNumbers(bytes: Buffer, start: number, count: number): number[] {
  return Array.from({ length: count }, (_, index) => bytes.readUInt16BE(start + 2 * index));
}

function readTarget(bytes: Buffer, { dataStart, end }: WireRecord, numbers: number): string | undefined {
  const target = readName(bytes, dataStart + 2 * numbers);
  if (target.end !== end) return undefined;
  const name = target.name || '.';
  return numbers === 0 ? name : `${readNumbers(bytes, dataStart, numbers).join(' ')} ${name}`;
}

function readData(bytes: Buffer, wire: WireRecord, record: RecordKind): string | undefined {
  const { dataStart: at, end } = wire;
  switch (record) {
    case 'A':
      return end - at === 4 ? `${bytes[at]}.${bytes[at + 1]}.${bytes[at + 2]}.${bytes[at + 3]}` : undefined;
    case 'AAAA': {
      const groups = end - at === 16 ? readNumbers(bytes, at, 8) : [];
      return canonicalValue(record, groups.map((group) => group.toString(16)).join(':'));
    }
    case 'PTR':
    case 'CNAME':
      return readTarget(bytes, wire, 0);
    case 'MX':
      return readTarget(bytes, wire, 1);
    case 'SRV':
      return readTarget(bytes, wire, 3);
    case 'TXT':
      return readText(bytes, wire);
  }
}

/** Reads one value in its canonical spelling. */
export function readValue(bytes: Buffer, wire: WireRecord, record: RecordKind): string {
  const value = readData(bytes, wire, record);
  if (value === undefined) throw malformed(`the data of a record is not that of the type ${record}`);
  return value;
}
