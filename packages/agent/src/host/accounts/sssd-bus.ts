// Asks sssd, over its own D-Bus socket, whether a domain is online. No tool that every machine has can do that:
// `busctl` hangs up because sssd sends a signal before it answers the greeting, `dbus-send` and `sssctl` are often not
// installed, and `sssctl` starts an sssd that was stopped. So the two calls are written as the D-Bus specification
// says.
import { connect } from 'node:net';
import { limits } from '@trueup/shared/limits';

interface Call {
  destination: string;
  path: string;
  iface: string;
  member: string;
  argument?: string;
}

const messageTypes = { call: 1, reply: 2, error: 3 };
const fixedHeaderBytes = 16;

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32LE(value);
  return bytes;
}

const aligned = (length: number): number => Math.ceil(length / 8) * 8;
const padded = (bytes: Buffer): Buffer => Buffer.concat([bytes], aligned(bytes.length));
const text = (value: string): Buffer => Buffer.concat([uint32(Buffer.byteLength(value)), Buffer.from(`${value}\0`)]);

const headerField = (code: number, type: 'o' | 's' | 'g', value: Buffer): Buffer =>
  Buffer.concat([Buffer.from([code, 1, type.charCodeAt(0), 0]), value]);

function encode(serial: number, { destination, path, iface, member, argument }: Call): Buffer {
  const body = argument === undefined ? Buffer.alloc(0) : text(argument);
  const fields = [
    headerField(1, 'o', text(path)),
    headerField(2, 's', text(iface)),
    headerField(3, 's', text(member)),
    headerField(6, 's', text(destination)),
    ...(argument === undefined ? [] : [headerField(8, 'g', Buffer.from('\x01s\0'))]),
  ].reduce((all, field) => Buffer.concat([padded(all), field]));
  const start = Buffer.from(['l'.charCodeAt(0), messageTypes.call, 0, 1]);
  return Buffer.concat([start, uint32(body.length), uint32(serial), uint32(fields.length), padded(fields), body]);
}

/** The first message and the bytes after it. Undefined until it has arrived whole. */
function decode(bytes: Buffer): { type: number; body: Buffer; rest: Buffer } | undefined {
  if (bytes.length < fixedHeaderBytes) return undefined;
  const lengthAt = (at: number): number => (bytes[0] === 0x6c ? bytes.readUInt32LE(at) : bytes.readUInt32BE(at));
  const start = fixedHeaderBytes + aligned(lengthAt(12));
  const end = start + lengthAt(4);
  if (bytes.length < end) return undefined;
  return { type: bytes.readUInt8(1), body: bytes.subarray(start, end), rest: bytes.subarray(end) };
}

const bus = 'org.freedesktop.DBus';
const hello: Call = { destination: bus, path: '/org/freedesktop/DBus', iface: bus, member: 'Hello' };

function isOnlineCall(domain: string): Call {
  const escaped = domain.replace(/[^A-Za-z0-9]/g, (one) => `_${one.charCodeAt(0).toString(16)}`);
  const iface = 'sssd.DataProvider.Backend';
  return { destination: `sssd.domain_${escaped}`, path: '/sssd', iface, member: 'IsOnline', argument: domain };
}

/** Throws if sssd gives no answer. */
export async function isDomainOnline(socketPath: string, domain: string): Promise<boolean> {
  const socket = connect(socketPath);
  socket.setTimeout(limits.fileToolMs, () => socket.destroy(new Error('it did not answer in time')));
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
    for (let message = decode(unread); message; message = decode(unread)) {
      const { type, body, rest } = message;
      unread = rest;
      if (type === messageTypes.error) throw new Error(body.subarray(4, -1).toString() || 'it refused the question');
      if (type !== messageTypes.reply) continue;
      if (stage === 'question') return body.some((byte) => byte !== 0);
      socket.write(encode(2, isOnlineCall(domain)));
      stage = 'question';
    }
  }
  throw new Error('it closed the connection');
}
