// dns-packet can't write the records without data that updates need, and doesn't compress names.
import { parentOf } from '@trueup/shared/resources/dns-values';
import {
  classCodes,
  countOffsets,
  farthestPointer,
  flagBits,
  headerBytes,
  pointerMark,
  typeCodes,
  updateOpcode,
} from './wire.ts';

export interface Request {
  /** The message, with no id and no signature yet. */
  bytes: Buffer;
  /** Its question. For an update, the zone and SOA. */
  name: string;
  type: number;
}

/** Writes one message. Names must be canonical. Nothing is written past `capacity`, but `length` counts on. */
export class MessageWriter {
  readonly #bytes: Buffer;
  readonly #nameOffsets = new Map<string, number>();
  length = 0;

  constructor(capacity: number) {
    this.#bytes = Buffer.allocUnsafe(capacity);
  }

  get overflowed(): boolean {
    return this.length > this.#bytes.length;
  }

  uint16(value: number): this {
    this.patch(this.length, value);
    this.length += 2;
    return this;
  }

  uint32(value: number): this {
    return this.uint16(value >>> 16).uint16(value);
  }

  /** Replaces 16 bits that were written before. */
  patch(at: number, value: number): void {
    this.#bytes[at] = value >>> 8;
    this.#bytes[at + 1] = value;
  }

  raw(bytes: Uint8Array): this {
    if (this.length + bytes.length <= this.#bytes.length) this.#bytes.set(bytes, this.length);
    this.length += bytes.length;
    return this;
  }

  name(name: string, compress = true): this {
    for (let rest = name; rest !== ''; ) {
      const known = compress ? this.#nameOffsets.get(rest) : undefined;
      if (known !== undefined) return this.uint16(pointerMark | known);
      if (compress && this.length <= farthestPointer) this.#nameOffsets.set(rest, this.length);
      const parent = parentOf(rest);
      const size = parent === '' ? rest.length : rest.length - parent.length - 1;
      this.#bytes[this.length++] = size;
      for (let at = 0; at < size; at++) this.#bytes[this.length++] = rest.charCodeAt(at);
      rest = parent;
    }
    this.#bytes[this.length++] = 0;
    return this;
  }

  /** A header and its one question. */
  start(flags: number, name: string, type: number): this {
    return this.uint16(0).uint16(flags).uint16(1).uint16(0).uint32(0).name(name).uint16(type).uint16(classCodes.IN);
  }

  /** A record of class ANY with no data: "this set exists" as a prerequisite, "delete this set" as an update. */
  wholeSet(name: string, type: number): this {
    return this.name(name).uint16(type).uint16(classCodes.ANY).uint32(0).uint16(0);
  }

  finish(length = this.length): Buffer {
    return this.#bytes.subarray(0, length);
  }
}

export function query(name: string, type: number, recurse = false): Request {
  const writer = new MessageWriter(headerBytes + name.length + 6).start(recurse ? flagBits.recurse : 0, name, type);
  return { bytes: writer.finish(), name, type };
}

/** An update that changes nothing. Its one prerequisite is that the record set exists (RFC 2136, 2.4.1). */
export function existenceTest(zone: string, name: string, type: number): Request {
  const writer = new MessageWriter(headerBytes + zone.length + name.length + 18);
  writer.start(updateOpcode, zone, typeCodes.SOA).wholeSet(name, type).patch(countOffsets.answer, 1);
  return { bytes: writer.finish(), name: zone, type: typeCodes.SOA };
}
