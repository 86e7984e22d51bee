// A file's name is bytes, and need not be UTF-8. Node turns each byte that isn't into U+FFFD, which makes two names
// one. Here such a byte becomes one of the lone surrogates U+DC80 to U+DCFF, which no valid text has, so nothing is
// lost.
import { isUtf8 } from 'node:buffer';
import { readlinkSync } from 'node:fs';

const escapeBase = 0xdc00;
const escapedByte = /([\udc80-\udcff])/u;

export function decodeName(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  let name = '';
  for (let at = 0; at < bytes.length; ) {
    const length = [1, 2, 3, 4].find((count) => isUtf8(bytes.subarray(at, at + count)));
    name += length ? bytes.toString('utf8', at, at + length) : String.fromCharCode(escapeBase + bytes.readUInt8(at));
    at += length ?? 1;
  }
  return name;
}

/** For a system call. An ordinary name stays text, which is faster. */
export function encodeName(name: string): string | Buffer {
  if (!escapedByte.test(name)) return name;
  const bytesOf = (part: string, index: number): Buffer =>
    index % 2 === 0 ? Buffer.from(part) : Buffer.of(part.charCodeAt(0) - escapeBase);
  return Buffer.concat(name.split(escapedByte).map(bytesOf));
}

/** For people: writes each byte that isn't UTF-8 as `\xe4`. */
export function showNames(text: string): string {
  return text.replace(/[\udc80-\udcff]/gu, (byte) => `\\x${(byte.charCodeAt(0) - escapeBase).toString(16)}`);
}

export function readLink(at: string | Buffer): string {
  return decodeName(readlinkSync(at, 'buffer'));
}
