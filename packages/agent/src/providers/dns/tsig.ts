// Transaction signatures, RFC 8945. Numbers in comments are its sections.
import { createHmac, createSecretKey, type Hmac, type KeyObject, timingSafeEqual } from 'node:crypto';
import { formatDuration } from '@trueup/shared/duration';
import type { TsigSpec } from '@trueup/shared/resources/dns-record';
import { canonicalName } from '@trueup/shared/resources/dns-values';
import { DnsError, malformed } from './dns-error.ts';
import { type Reply, readName } from './reply.ts';
import { MessageWriter } from './request.ts';
import { classCodes, countOffsets, typeCodes } from './wire.ts';

const fudgeSeconds = 300;
const timerBytes = 8;
const longestMac = 64;
/** 5.3.1: a client must accept this many in a row. */
const mostUnsignedMessages = 99;
const tsigErrors = { BADSIG: 16, BADKEY: 17, BADTIME: 18 };
const noErrorNoOtherData = Buffer.alloc(4);

function uint16(value: number): Buffer {
  return Buffer.from([value >>> 8, value]);
}

export class TsigKey {
  readonly name: string;
  readonly algorithm: string;
  /** The most that a signature adds to a message. */
  readonly overhead: number;
  /** What goes before the timers in a digest (4.3.3). */
  readonly identity: Buffer;
  readonly #secret: KeyObject;

  constructor(spec: TsigSpec) {
    this.name = canonicalName(spec.name) ?? spec.name;
    this.algorithm = spec.algorithm ?? 'hmac-sha256';
    this.#secret = createSecretKey(Buffer.from(spec.secret, 'base64'));
    const writer = new MessageWriter(this.name.length + this.algorithm.length + 10);
    this.identity = writer.name(this.name, false).uint16(classCodes.ANY).uint32(0).name(this.algorithm, false).finish();
    this.overhead = this.identity.length + timerBytes + longestMac + 12;
  }

  /** A digest that starts with the MAC that it follows, if any. */
  digest(priorMac?: Buffer): Hmac {
    const hmac = createHmac(this.algorithm.slice('hmac-'.length), this.#secret);
    return priorMac ? hmac.update(uint16(priorMac.length)).update(priorMac) : hmac;
  }

  /** Signs a request that has its id and no additional records. */
  sign(message: Buffer, nowMs: number): { signed: Buffer; mac: Buffer } {
    const timers = Buffer.allocUnsafe(timerBytes);
    timers.writeUInt16BE(fudgeSeconds, timers.writeUIntBE(Math.floor(nowMs / 1000), 0, 6));
    const mac = this.digest().update(message).update(this.identity).update(timers).update(noErrorNoOtherData).digest();
    const writer = new MessageWriter(message.length + this.overhead).raw(message);
    writer.name(this.name, false).uint16(typeCodes.TSIG).uint16(classCodes.ANY).uint32(0).uint16(0);
    const dataStart = writer.length;
    writer.name(this.algorithm, false).raw(timers).uint16(mac.length).raw(mac);
    writer.uint16(message.readUInt16BE(0)).raw(noErrorNoOtherData);
    writer.patch(dataStart - 2, writer.length - dataStart);
    writer.patch(countOffsets.additional, 1);
    return { signed: writer.finish(), mac };
  }
}

interface Signature {
  keyName: string;
  algorithm: string;
  /** Time signed and fudge. */
  timers: Buffer;
  mac: Buffer;
  /** Error, other length and other data. */
  tail: Buffer;
  /** The message as it was before it was signed. */
  message: Buffer;
}

function readSignature({ bytes, additionals }: Reply): Signature | undefined {
  const index = additionals.findIndex(({ type }) => type === typeCodes.TSIG);
  const record = additionals[index];
  if (!record) return undefined;
  if (index !== additionals.length - 1) throw malformed('its signature is not its last record');
  const { name: algorithm, end: timersStart } = readName(bytes, record.dataStart);
  const macStart = timersStart + timerBytes + 2;
  const macEnd = macStart > record.end ? macStart : macStart + bytes.readUInt16BE(macStart - 2);
  const tail = bytes.subarray(macEnd + 2, record.end);
  if (tail.length < 4 || tail.length !== 4 + tail.readUInt16BE(2)) throw malformed('its signature has a wrong length');
  const message = Buffer.from(bytes.subarray(0, record.start));
  message.writeUInt16BE(bytes.readUInt16BE(macEnd), 0);
  message.writeUInt16BE(index, countOffsets.additional);
  const timers = bytes.subarray(timersStart, timersStart + timerBytes);
  return { keyName: record.name, algorithm, timers, mac: bytes.subarray(macStart, macEnd), tail, message };
}

function clockError(serverSeconds: number | undefined, nowMs: number): DnsError {
  const aheadMs = serverSeconds === undefined ? 0 : Math.round(nowMs / 1000 - serverSeconds) * 1000;
  const skew = `is ${formatDuration(Math.abs(aheadMs))} ${aheadMs > 0 ? 'ahead of' : 'behind'}`;
  return new DnsError(
    'dns-clock',
    `This host's clock ${aheadMs === 0 ? 'differs from' : skew} the server's, too much for a signature (BADTIME). ` +
      'Set both clocks right.',
  );
}

/** 5.3.2: a server can't sign its complaint about a key or a MAC. So a complaint is reported unverified. */
function complaint(tail: Buffer, nowMs: number): DnsError {
  const error = tail.readUInt16BE(0);
  if (error === tsigErrors.BADTIME) return clockError(tail.length === 10 ? tail.readUIntBE(4, 6) : undefined, nowMs);
  if (error === tsigErrors.BADSIG) {
    return new DnsError('dns-refused', 'The server has another secret for the TSIG key (BADSIG).');
  }
  return new DnsError(
    'dns-refused',
    error === tsigErrors.BADKEY
      ? "The server doesn't know the TSIG key by this name and algorithm, or doesn't allow it this (BADKEY)."
      : `The server rejected the signature (TSIG error ${error}).`,
  );
}

/** Checks the replies to one signed request: one message, or the many of a transfer (5.3.1). */
export class ReplyVerifier {
  readonly #key: TsigKey;
  #digest: Hmac | undefined;
  #priorMac: Buffer;
  #first = true;
  #unsigned = 0;

  constructor(key: TsigKey, requestMac: Buffer) {
    this.#key = key;
    this.#priorMac = requestMac;
  }

  /** True when this message, and all before it, are authentic. False leaves that to a later one. */
  check(reply: Reply, nowMs: number): boolean {
    const signature = readSignature(reply);
    const digest = this.#digest ?? this.#key.digest(this.#priorMac);
    if (signature) {
      this.#verify(signature, digest, nowMs);
      this.#digest = undefined;
      this.#priorMac = signature.mac;
      this.#first = false;
      this.#unsigned = 0;
      return true;
    }
    if (this.#first || ++this.#unsigned > mostUnsignedMessages) throw unsignedReply(reply);
    this.#digest = digest.update(reply.bytes);
    return false;
  }

  #verify({ keyName, algorithm, timers, mac, tail, message }: Signature, digest: Hmac, nowMs: number): void {
    const key = this.#key;
    if (tail.readUInt16BE(0) !== 0) throw complaint(tail, nowMs);
    digest.update(message);
    const expected = (
      this.#first ? digest.update(key.identity).update(timers).update(tail) : digest.update(timers)
    ).digest();
    const sameKey = keyName === key.name && algorithm === key.algorithm;
    if (!sameKey || mac.length !== expected.length || !timingSafeEqual(mac, expected)) {
      throw new DnsError('dns-bad-reply', "The reply's signature is not that of the TSIG key.");
    }
    const signedAt = timers.readUIntBE(0, 6);
    if (Math.abs(Math.floor(nowMs / 1000) - signedAt) > timers.readUInt16BE(6)) throw clockError(signedAt, nowMs);
  }
}

/** Servers refuse without signing, as for a zone that they lack. That may explain a failure, but is never data. */
export function unsignedReply({ rcode }: Reply): DnsError {
  return rcode === 'NOERROR' || rcode === 'NXDOMAIN'
    ? new DnsError('dns-bad-reply', "The reply is not signed, so it can't be trusted.")
    : new DnsError('dns-refused', `The server answered ${rcode}, unsigned. It may lack the zone or the TSIG key.`);
}
