// dns-packet decodes a whole message or throws, and gives no offsets. TSIG needs the offsets, and one odd record that
// nobody manages must not spoil a transfer. So records are only located here, and their data is decoded on demand.
import { malformed } from './dns-error.ts';
import { countOffsets, farthestPointer, flagBits, headerBytes, rcodeNames, recordFieldBytes } from './wire.ts';

export interface WireRecord {
  name: string;
  type: number;
  class: number;
  ttl: number;
  start: number;
  dataStart: number;
  end: number;
}

export interface Reply {
  bytes: Buffer;
  flags: number;
  rcode: string;
  question: { name: string; type: number } | undefined;
  answers: WireRecord[];
  authorities: WireRecord[];
  additionals: WireRecord[];
}

const longestWireName = 255;
const longestLabel = 63;
/** A name has at most 127 labels, so no honest one follows more pointers. */
const mostPointers = 127;

/** Each byte in lower case, or 0 for an odd one. Those are escaped, so that a label with a dot is not taken for two. */
const plainBytes = Uint8Array.from({ length: 256 }, (_, byte) => {
  const character = String.fromCharCode(byte);
  return /[\w*/-]/.test(character) ? character.toLowerCase().charCodeAt(0) : 0;
});
const spelling = Buffer.alloc(4 * longestWireName);
const dot = 0x2e;

/** Reads a name in its canonical spelling. `end` is where the next field starts. */
export function readName(bytes: Buffer, start: number): { name: string; end: number } {
  let spelt = 0;
  let end: number | undefined;
  let wireLength = 1;
  let pointers = 0;
  for (let at = start; ; ) {
    const length = bytes[at];
    if (length === 0) return { name: spelling.toString('latin1', 0, spelt), end: end ?? at + 1 };
    if (length === undefined || at + 1 >= bytes.length) throw malformed('a name runs past its end');
    if (length >= 0xc0) {
      if (++pointers > mostPointers) throw malformed('a name points to itself');
      end ??= at + 2;
      at = bytes.readUInt16BE(at) & farthestPointer;
      continue;
    }
    wireLength += length + 1;
    if (length > longestLabel || wireLength > longestWireName) throw malformed('a name is too long');
    if (spelt > 0) spelling[spelt++] = dot;
    for (const last = at++ + length; at <= last; at++) {
      const plain = plainBytes[bytes[at] ?? 0];
      if (plain) spelling[spelt++] = plain;
      else spelt += spelling.write(`\\${String(bytes[at] ?? 0).padStart(3, '0')}`, spelt);
    }
  }
}

function readRecord(bytes: Buffer, start: number): WireRecord {
  const { name, end: at } = readName(bytes, start);
  const dataStart = at + recordFieldBytes;
  const end = dataStart > bytes.length ? dataStart : dataStart + bytes.readUInt16BE(at + 8);
  if (end > bytes.length) throw malformed('a record runs past its end');
  const type = bytes.readUInt16BE(at);
  return { name, type, class: bytes.readUInt16BE(at + 2), ttl: bytes.readUInt32BE(at + 4), start, dataStart, end };
}

function readQuestion(bytes: Buffer): { question: Reply['question']; end: number } {
  const count = bytes.readUInt16BE(countOffsets.question);
  if (count === 0) return { question: undefined, end: headerBytes };
  if (count > 1) throw malformed('it has several questions');
  const { name, end } = readName(bytes, headerBytes);
  if (end + 4 > bytes.length) throw malformed('its question runs past its end');
  return { question: { name, type: bytes.readUInt16BE(end) }, end: end + 4 };
}

export function parseReply(bytes: Buffer): Reply {
  if (bytes.length < headerBytes) throw malformed('it is shorter than a header');
  const flags = bytes.readUInt16BE(2);
  if (!(flags & flagBits.reply)) throw malformed('it is marked as a request');
  let { question, end: at } = readQuestion(bytes);
  const readSection = (countOffset: number): WireRecord[] => {
    const records: WireRecord[] = [];
    for (let left = bytes.readUInt16BE(countOffset); left > 0; left--) {
      const record = readRecord(bytes, at);
      records.push(record);
      at = record.end;
    }
    return records;
  };
  const answers = readSection(countOffsets.answer);
  const authorities = readSection(countOffsets.authority);
  const additionals = readSection(countOffsets.additional);
  if (at !== bytes.length) throw malformed('bytes follow its last record');
  const rcode = rcodeNames[flags & 0xf] ?? `RCODE ${flags & 0xf}`;
  return { bytes, flags, rcode, question, answers, authorities, additionals };
}
