import { isUtf8 } from 'node:buffer';

const blockBytes = 512;
const largestHeaderBytes = 1 << 20;

/** The size of the records that follow, if this block is a pax header. */
function recordBytesAt(bytes: Buffer, at: number): number | undefined {
  if (bytes[at + 156] !== 'x'.charCodeAt(0) || bytes.toString('latin1', at + 257, at + 262) !== 'ustar')
    return undefined;
  const size = Number.parseInt(bytes.toString('latin1', at + 124, at + 136), 8);
  return size > 0 && size <= largestHeaderBytes ? size : undefined;
}

/** Each record is `LENGTH KEY=VALUE\n`, and its length counts all of that. */
function parseRecords(text: string): Map<string, Buffer> {
  const records = new Map<string, Buffer>();
  for (let rest = text, length = Number.parseInt(rest, 10); length > 0; length = Number.parseInt(rest, 10)) {
    const [, key, value] = /^\d+ ([^=]+)=(.*)\n$/s.exec(rest.slice(0, length)) ?? [];
    if (key !== undefined) records.set(key, Buffer.from(value ?? '', 'latin1'));
    rest = rest.slice(length);
  }
  return records;
}

/** tar-stream reads pax records as UTF-8, and so loses other bytes. This watches the stream and keeps such records. */
export class PaxNames {
  readonly #byEntry = new Map<number, Map<string, Buffer>>();

  async *watch(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    let [rest, offset] = [Buffer.alloc(0), 0];
    for await (const chunk of chunks) {
      rest = Buffer.concat([rest, chunk]);
      let at = 0;
      for (; at + blockBytes <= rest.length; at += blockBytes) {
        const size = recordBytesAt(rest, at);
        if (size === undefined) continue;
        const end = at + blockBytes + Math.ceil(size / blockBytes) * blockBytes;
        if (end > rest.length) break;
        const records = rest.subarray(at + blockBytes, at + blockBytes + size);
        if (!isUtf8(records)) this.#byEntry.set(offset + end, parseRecords(records.toString('latin1')));
      }
      [rest, offset] = [rest.subarray(at), offset + at];
      yield chunk;
    }
  }

  /** The records of the entry whose header starts at this offset, if they aren't UTF-8. Ask for entries in order. */
  take(offset: number): Map<string, Buffer> | undefined {
    const records = this.#byEntry.get(offset);
    for (const earlier of this.#byEntry.keys()) if (earlier <= offset) this.#byEntry.delete(earlier);
    return records;
  }
}
