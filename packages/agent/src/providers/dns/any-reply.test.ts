// Replies come from dns-packet, a codec that shares no code with the provider.
import { createHmac } from 'node:crypto';
import packet from 'dns-packet';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { dnsDriver, frame, listen, onMessages } from './dns.fixture.ts';
import { DnsError } from './dns-error.ts';
import { readValue } from './record-data.ts';
import { parseReply } from './reply.ts';
import { ReplyVerifier, TsigKey } from './tsig.ts';

const seed = Number(process.env.SEED ?? 2136);
const zone = 'example.test';
const soa = { name: zone, type: 'SOA', ttl: 60, data: { mname: `ns.${zone}`, rname: `admin.${zone}`, serial: 1 } };
const held = [
  ['A', '192.0.2.1', '192.0.2.1'],
  ['AAAA', '2001:db8::1', '2001:db8::1'],
  ['CNAME', `www.${zone}`, `www.${zone}`],
  ['PTR', `www.${zone}`, `www.${zone}`],
  ['TXT', ['one', 'two'], 'onetwo'],
  ['MX', { preference: 10, exchange: `mail.${zone}` }, `10 mail.${zone}`],
  ['SRV', { priority: 1, weight: 2, port: 3, target: `sip.${zone}` }, `1 2 3 sip.${zone}`],
].map(([type, data, value]) => ({ name: `${type.toLowerCase()}.${zone}`, type, ttl: 60, data, value }));

const encode = (fields) => packet.encode({ type: 'response', flags: packet.AUTHORITATIVE_ANSWER, ...fields });

function honestReply(request: Buffer) {
  const question = packet.question.decode(request, 12);
  const found = held.filter(({ name, type }) => name === question.name && type === question.type);
  const answers = question.type === 'AXFR' ? [soa, ...held, soa] : found;
  const authorities = answers.length === 0 ? [soa] : [];
  const reply = encode({ id: request.readUInt16BE(0), questions: [question], answers, authorities });
  reply[2] |= request[2] & 0x78;
  return reply;
}

const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 5, 12, 63, 64, 192, 250, 255));
const edit = fc.record({
  at: fc.nat(1000),
  remove: fc.oneof(fc.nat(2), fc.nat(999)),
  insert: fc.array(byte, { maxLength: 4 }),
});
const overwrite = fc.record({ at: fc.nat(1000), remove: fc.constant(1), insert: fc.tuple(byte) });
const damage = fc.array(fc.oneof(edit, overwrite, overwrite, overwrite), { minLength: 1, maxLength: 3 });

function damaged(message: Buffer, edits) {
  const bytes = [...message];
  for (const { at, remove, insert } of edits) bytes.splice(at % (bytes.length + 1), remove, ...insert);
  return Buffer.from(bytes);
}

/** What `read` gives, or undefined for a refusal. Any other error fails the test. */
function unlessRefused(read) {
  try {
    return read();
  } catch (error) {
    if (error instanceof DnsError) return undefined;
    throw error;
  }
}

const resourcesOn = (server, more = {}) =>
  held.map(({ name, type, value }) => ({ name, record: type, values: [value], server, ...more }));
const enoughForTransfer = (server, more = {}) => [1, 2, 3].flatMap(() => resourcesOn(server, { zone, ...more }));

test('any bytes are read or refused', () => {
  const honest = encode({ answers: [soa, ...held] });
  const messages = fc.oneof(
    damage.map((edits) => damaged(honest, edits)),
    fc.uint8Array().map(Buffer.from),
  );
  const read = (bytes) => {
    for (const wire of unlessRefused(() => parseReply(bytes))?.answers ?? []) {
      for (const { type } of held) unlessRefused(() => readValue(bytes, wire, type));
    }
  };
  fc.assert(fc.property(messages, read), { seed, numRuns: 1500 });
});

test('a name that points to itself, or grows without end, is refused', () => {
  const header = [0, 0, 0x80, 0, 0, 1, 0, 0, 0, 0, 0, 0];
  expect(() => parseReply(Buffer.from([...header, 0xc0, 12, 0, 1, 0, 1]))).toThrow('points to itself');
  expect(() => parseReply(Buffer.from([...header, 3, 97, 97, 97, 0xc0, 12, 0, 1, 0, 1]))).toThrow('too long');
});

test('any conversation gives each resource a result or a sentence, after a bounded number of requests', async () => {
  let script = [];
  let requests = 0;
  const server = await listen((socket) =>
    onMessages(socket, (request) => {
      const act = script[requests++ % script.length];
      const reply = frame(Array.isArray(act) ? damaged(honestReply(request), act) : honestReply(request));
      if (act === 'close') socket.end(reply.subarray(0, 5));
      else if (act !== 'silence') socket.write(act === 'twice' ? Buffer.concat([reply, reply]) : reply);
    }),
  );
  const { enforce } = dnsDriver({ network: { timeoutMs: 20 } });
  const act = fc.oneof(damage, damage, fc.constant('honest'), fc.constantFrom('honest', 'close', 'twice', 'silence'));

  const converse = async (acts, transfer) => {
    [script, requests] = [acts, 0];
    const resources = transfer ? enoughForTransfer(server) : resourcesOn(server);
    const outcomes = await enforce(resources);
    expect(outcomes).toHaveLength(resources.length);
    for (const { error } of outcomes) expect(error ?? 'Fine.').toMatch(/^[A-Z][^\0]{3,1500}$/);
    expect(requests).toBeLessThan(100 * resources.length);
  };
  await fc.assert(fc.asyncProperty(fc.array(act, { minLength: 1, maxLength: 5 }), fc.boolean(), converse), {
    seed,
    numRuns: 60,
  });
});

test('a transfer without end is given up at its limit, and the zone is read with queries', async () => {
  let sent = 0;
  const filler = { name: `filler.${zone}`, type: 'TXT', data: Array(250).fill('x'.repeat(255)) };
  const server = await listen((socket) =>
    onMessages(socket, (request) => {
      if (packet.question.decode(request, 12).type !== 'AXFR') return void socket.write(frame(honestReply(request)));
      const id = request.readUInt16BE(0);
      const more = frame(encode({ id, answers: [filler] }));
      const pour = () => {
        do sent += more.length;
        while (socket.write(more));
      };
      socket.on('drain', pour).write(frame(encode({ id, answers: [soa] })));
      pour();
    }),
  );
  expect(await dnsDriver().preview(enoughForTransfer(server))).toEqual(Array(21).fill({}));
  expect(sent).toBeLessThan(64 * 2 ** 20);
});

test('a reply that compression makes huge is refused', async () => {
  const longName = packet.name.encode(Array(4).fill('x'.repeat(60)).join('.'));
  const pointerTo = (offset) => Buffer.from([0xc0, offset]);
  const ptr = (data) => Buffer.concat([pointerTo(12), Buffer.from([0, 12, 0, 1, 0, 0, 0, 0, 0, data.length]), data]);
  const server = await listen((socket) =>
    onMessages(socket, (request) => {
      const reply = Buffer.concat([request, ptr(longName), ...Array(3999).fill(ptr(pointerTo(request.length + 12)))]);
      reply.writeUInt16BE(0x8400, 2);
      reply.writeUInt16BE(4000, 6);
      socket.write(frame(reply));
    }),
  );
  const [outcome] = await dnsDriver().preview([{ name: `p.${zone}`, record: 'PTR', values: [zone], zone, server }]);
  expect(outcome.error).toContain('too many to read');
});

test('a server that is silent is tried three times for the whole batch', async () => {
  let connections = 0;
  const server = await listen((socket) => onMessages(socket, () => {}) ?? connections++);
  const many = Array.from({ length: 500 }, (_, i) => ({ ...resourcesOn(server, { zone })[0], name: `n${i}.${zone}` }));
  const outcomes = await dnsDriver({ network: { timeoutMs: 100 } }).preview(many);
  expect(new Set(outcomes.map(({ error }) => error))).toEqual(
    new Set([`Zone ${zone} on ${server}: No reply came within 100ms.`]),
  );
  await expect.poll(() => connections).toBe(3);
});

describe('the signatures of a transfer', () => {
  const tsig = { name: 'key', secret: Buffer.from('the shared secret').toString('base64') };
  const now = 1_700_000_000_000;
  const uint16 = (value) => Buffer.from([value >> 8, value]);
  const algorithm = packet.name.encode('hmac-sha256');

  /** The server's side of RFC 8945, 5.3.1. `signs` says which messages carry a signature. */
  function signStream(requestMac, messages, signs, at = now) {
    const timers = Buffer.concat([Buffer.alloc(6), uint16(300)]);
    timers.writeUIntBE(Math.floor(at / 1000), 0, 6);
    const variables = [packet.name.encode('key'), uint16(255), Buffer.alloc(4), algorithm, timers, Buffer.alloc(4)];
    let covered = [uint16(requestMac.length), requestMac];
    return messages.map((message, index) => {
      covered.push(message);
      if (!signs(index)) return message;
      const input = Buffer.concat([...covered, ...(index === 0 ? variables : [timers])]);
      const mac = createHmac('sha256', 'the shared secret').update(input).digest();
      covered = [uint16(32), mac];
      const data = Buffer.concat([algorithm, timers, uint16(32), mac, message.subarray(0, 2), Buffer.alloc(4)]);
      const signed = Buffer.concat([
        message,
        variables[0],
        uint16(250),
        uint16(255),
        Buffer.alloc(4),
        uint16(data.length),
        data,
      ]);
      signed[11]++;
      return signed;
    });
  }

  const requestMac = Buffer.alloc(32, 7);
  const stream = (length, signs, at = now) =>
    signStream(requestMac, Array(length).fill(encode({ answers: held })), signs, at);
  const verify = (messages) => {
    const verifier = new ReplyVerifier(new TsigKey(tsig), requestMac);
    return messages.map((message) => verifier.check(parseReply(message), now)).at(-1);
  };

  test('99 unsigned messages in a row are accepted, and 100 are not', () => {
    expect(verify(stream(201, (index) => index % 100 === 0))).toBe(true);
    expect(() => verify(stream(102, (index) => index % 101 === 0))).toThrow('not signed');
  });

  test('the first message must be signed, and recently', () => {
    expect(() => verify(stream(2, (index) => index === 1))).toThrow('not signed');
    expect(() => verify(stream(1, () => true, now - 301_000))).toThrow('clock is 5m1s ahead');
  });

  test('a message that is left out is noticed', () => {
    expect(() => verify(stream(4, (index) => index !== 2).toSpliced(2, 1))).toThrow('signature is not');
    expect(() => verify(stream(4, () => true).toSpliced(2, 1))).toThrow('signature is not');
  });

  test('no damage to what a message says passes', () => {
    const messages = stream(3, (index) => index !== 1);
    const said = (message) => message.subarray(2, messages[1].length);
    const tamper = (index, edits) => {
      const changed = damaged(messages[index], edits);
      if (unlessRefused(() => verify(messages.with(index, changed))))
        expect(said(changed)).toEqual(said(messages[index]));
    };
    fc.assert(fc.property(fc.nat(2), damage, tamper), { seed, numRuns: 1000 });
  });

  test.each([
    ['signed', 21],
    ['unsigned', 0],
  ])('a transfer whose last message is %s converges %i resources', async (last, converged) => {
    const server = await listen((socket) =>
      onMessages(socket, (request) => {
        const id = request.readUInt16BE(0);
        const isTransfer = packet.question.decode(request, 12).type === 'AXFR';
        const messages = [[soa], held, [soa]].map((answers) => encode({ id, answers }));
        const signs = (index) => index === 0 || (index === 2 && last === 'signed');
        const replies = isTransfer
          ? signStream(request.subarray(-38, -6), messages, signs, Date.now())
          : [honestReply(request)];
        for (const reply of replies) socket.write(frame(reply));
      }),
    );
    const outcomes = await dnsDriver().preview(enoughForTransfer(server, { tsig }));
    expect(outcomes.filter(({ error, action }) => !error && !action)).toHaveLength(converged);
  });
});

test('an answer stays in doubt while the server fails to say whether a wildcard gave it', async () => {
  const [servfail, nxrrset] = [2, 8];
  const server = await listen((socket) =>
    onMessages(socket, (request) => {
      const reply = honestReply(request);
      const { name, type } = packet.question.decode(request, 12);
      if (name.startsWith('*')) reply[3] |= servfail;
      if (type === 'SOA') reply[3] |= nxrrset;
      socket.write(frame(reply));
    }),
  );
  const [outcome] = await dnsDriver().preview(resourcesOn(server, { zone }).slice(0, 1));
  expect(outcome).toMatchObject({ action: 'create' });
});
