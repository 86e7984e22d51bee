// A D-Bus client for single calls, written from the D-Bus specification. No tool that every machine has can stand in:
// `busctl` has no `--json` on RHEL 8, and hangs up on sssd, which sends a signal before it answers the greeting.
// `dbus-send` is often not installed.
import { connect } from 'node:net';

export const systemBus = '/run/dbus/system_bus_socket';

export interface Call {
  destination: string;
  path: string;
  iface: string;
  member: string;
  argument?: string;
}

/** Arrays and structures are both lists. */
export type BusValue = string | number | boolean | BusValue[];

const messageTypes = { call: 1, reply: 2, error: 3 };
const fieldCodes = { path: 1, iface: 2, member: 3, destination: 6, signature: 8 };
const fixedHeaderBytes = 16;
const littleEndian = 'l'.charCodeAt(0);

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32LE(value);
  return bytes;
}

const aligned = (length: number, to = 8): number => Math.ceil(length / to) * to;
const padded = (bytes: Buffer): Buffer => Buffer.concat([bytes], aligned(bytes.length));
const text = (value: string): Buffer => Buffer.concat([uint32(Buffer.byteLength(value)), Buffer.from(`${value}\0`)]);

const headerField = (code: number, type: 'o' | 's' | 'g', value: Buffer): Buffer =>
  Buffer.concat([Buffer.from([code, 1, type.charCodeAt(0), 0]), value]);

function encode(serial: number, { destination, path, iface, member, argument }: Call): Buffer {
  const body = argument === undefined ? Buffer.alloc(0) : text(argument);
  const fields = [
    headerField(fieldCodes.path, 'o', text(path)),
    headerField(fieldCodes.iface, 's', text(iface)),
    headerField(fieldCodes.member, 's', text(member)),
    headerField(fieldCodes.destination, 's', text(destination)),
    ...(argument === undefined ? [] : [headerField(fieldCodes.signature, 'g', Buffer.from('\x01s\0'))]),
  ].reduce((all, field) => Buffer.concat([padded(all), field]));
  const start = Buffer.from([littleEndian, messageTypes.call, 0, 1]);
  return Buffer.concat([start, uint32(body.length), uint32(serial), uint32(fields.length), padded(fields), body]);
}

/** The whole types in a signature: `sa(ss)` has `s` and `a(ss)`. */
function typesIn(signature: string): string[] {
  const types: string[] = [];
  let [type, depth] = ['', 0];
  for (const code of signature) {
    type += code;
    depth += Number(code === '(') - Number(code === ')');
    if (depth > 0 || code === 'a') continue;
    types.push(type);
    type = '';
  }
  return types;
}

/** Reads the values of one message, in its sender's byte order. It knows the types that the agent's calls meet. */
class Reader {
  #at = 0;

  constructor(private readonly message: Buffer) {}

  /** The values of a header or a body, which both start at a multiple of 8. */
  values(signature: string): BusValue[] {
    this.#at = aligned(this.#at);
    return typesIn(signature).map((type) => this.#value(type));
  }

  #value(type: string): BusValue {
    if (type.startsWith('(')) return this.values(type.slice(1, -1));
    if (type.startsWith('a')) return this.#array(type.slice(1));
    if (type === 'y') return this.#byte();
    if (type === 'u') return this.#uint32();
    if (type === 'b') return this.#uint32() !== 0;
    if (type === 's' || type === 'o') return this.#text(this.#uint32());
    if (type === 'g') return this.#text(this.#byte());
    if (type === 'v') return this.#value(this.#text(this.#byte()));
    throw new Error(`its answer has a value of the unexpected type "${type}"`);
  }

  #array(type: string): BusValue[] {
    const length = this.#uint32();
    if (type.startsWith('(')) this.#at = aligned(this.#at);
    const end = this.#at + length;
    const items: BusValue[] = [];
    while (this.#at < end) items.push(this.#value(type));
    return items;
  }

  #byte(): number {
    return this.message.readUInt8(this.#at++);
  }

  #uint32(): number {
    const at = aligned(this.#at, 4);
    this.#at = at + 4;
    return uint32At(this.message, at);
  }

  #text(length: number): string {
    const start = this.#at;
    this.#at += length + 1;
    return this.message.toString('utf8', start, start + length);
  }
}

const uint32At = (message: Buffer, at: number): number =>
  message[0] === littleEndian ? message.readUInt32LE(at) : message.readUInt32BE(at);

/** The length of the first message. Undefined until it has arrived whole. */
function wholeLength(bytes: Buffer): number | undefined {
  if (bytes.length < fixedHeaderBytes) return undefined;
  const length = fixedHeaderBytes + aligned(uint32At(bytes, 12)) + uint32At(bytes, 4);
  return bytes.length < length ? undefined : length;
}

function bodyOf(message: Buffer): BusValue[] {
  const reader = new Reader(message);
  const fields = reader.values('yyyyuua(yv)').at(-1) as [number, BusValue][];
  return reader.values(String(new Map(fields).get(fieldCodes.signature) ?? ''));
}

const bus = 'org.freedesktop.DBus';
const hello: Call = { destination: bus, path: '/org/freedesktop/DBus', iface: bus, member: 'Hello' };

/** Makes one call on a connection of its own, and gives the values of the reply. An error's message says what "it" did. */
export async function callMethod(
  socketPath: string,
  call: Call,
  { timeoutMs, signal }: { timeoutMs: number; signal?: AbortSignal },
): Promise<BusValue[]> {
  const socket = connect(socketPath);
  const timer = setTimeout(() => socket.destroy(new Error('it did not answer in time')), timeoutMs);
  const stop = (): unknown => socket.destroy(new Error('the call was stopped'));
  signal?.addEventListener('abort', stop);
  try {
    socket.write(`\0AUTH EXTERNAL ${Buffer.from(String(process.geteuid?.() ?? 0)).toString('hex')}\r\n`);
    let stage: 'login' | 'hello' | 'question' = 'login';
    let unread: Buffer = Buffer.alloc(0);
    // Leaving the loop closes the socket.
    for await (const chunk of socket) {
      unread = Buffer.concat([unread, chunk]);
      if (stage === 'login') {
        if (!unread.includes('\r\n')) continue;
        if (!unread.toString().startsWith('OK ')) throw new Error('it refused the connection');
        socket.write(Buffer.concat([Buffer.from('BEGIN\r\n'), encode(1, hello)]));
        unread = Buffer.alloc(0);
        stage = 'hello';
      }
      for (let length = wholeLength(unread); length; length = wholeLength(unread)) {
        const message = unread.subarray(0, length);
        unread = unread.subarray(length);
        const type = message.readUInt8(1);
        if (type === messageTypes.error) throw new Error(String(bodyOf(message)[0] || 'it refused the question'));
        if (type !== messageTypes.reply) continue;
        if (stage === 'question') return bodyOf(message);
        socket.write(encode(2, call));
        stage = 'question';
      }
    }
    throw new Error('it closed the connection');
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', stop);
  }
}
