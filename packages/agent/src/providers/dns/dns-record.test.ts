import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { testContract } from '../../../../../test/contract/contract-suite.ts';
import { dnsPrograms, startDnsServer, tsigAlgorithms } from '../../../../../test/support/dns-servers.ts';
import { describeWith } from '../../../../../test/support/requirements.ts';
import { machineWith } from '../contract/contract.ts';
import { dnsDriver, relayTo } from './dns.fixture.ts';

const oddities = [
  'alias CNAME elsewhere.invalid.',
  'child NS ns.elsewhere.invalid.',
  'taken A 192.0.2.9',
  '*.wild A 192.0.2.7',
  'real.wild A 192.0.2.7',
  '*.aliases CNAME elsewhere.invalid.',
  'dotted\\.label A 192.0.2.8',
  'strange TYPE65280 \\# 3 010203',
  'split TXT "two " "strings"',
];

const zones = [
  { name: 'example.test', records: ['alias CNAME www.bulk.test.'] },
  { name: 'inner.example.test' },
  { name: 'bulk.test', records: ['unmanaged A 192.0.2.1', 'node-0 TXT "unmanaged"'] },
  { name: 'secretive.test', transfers: false },
  { name: 'odd-transfer.test', records: oddities },
  { name: 'odd-queries.test', records: oddities, transfers: false },
  { name: 'partly.test', updates: 'open' },
  { name: 'frozen.test', updates: 'none' },
  { name: 'lossy.test' },
  { name: '10.in-addr.arpa' },
  { name: '8.b.d.0.1.0.0.2.ip6.arpa' },
];

const addressOf = (index) => `10.0.${index >> 8}.${index & 255}`;
const errorsOf = (outcomes) => outcomes.flatMap(({ error }) => error ?? []);
const changesIn = (outcomes) => outcomes.filter(({ action, error }) => action || error);

for (const software of ['knot', 'bind'] as const) {
  describeWith(dnsPrograms, `dns_record on ${software}`, () => {
    let dns;
    beforeAll(async () => {
      dns = await startDnsServer(software, zones);
    });
    afterAll(() => dns?.stop());

    const { enforce, preview, provider, context } = dnsDriver();
    const set = (name, record, values, more = {}) => ({
      name,
      record,
      values,
      server: dns.address,
      tsig: dns.tsig,
      ...more,
    });
    const nodes = (count, zone, more = {}, prefix = 'node') =>
      Array.from({ length: count }, (_, i) => set(`${prefix}-${i}.${zone}`, 'A', [addressOf(i)], { zone, ...more }));
    const recordsAt = async (zone, prefix) => (await dns.records(zone)).filter((line) => line.startsWith(prefix));

    const lifeOf = (record, values, shown, other) => () => {
      const { name, ...spec } = set(`${record.toLowerCase()}-life.example.test`, record, values, { ttl: 120 });
      return {
        type: 'dns_record',
        name,
        spec,
        inspect: async () => (await recordsAt('example.test', name)).join('\n'),
        expected: shown.map((value) => `${name}. 120 ${record} ${value}`).join('\n'),
        drift: () => dns.update('example.test', [`add ${name} 120 ${record} ${other}`]),
        absent: { spec: { ...spec, state: 'absent' }, expected: '' },
        bad: { name: 'www.unserved.test', spec, error: /outside the zones that the server answers for|lack the zone/ },
        reverts: true,
      };
    };

    testContract(() => machineWith([provider], context), {
      'a name with several A records': lifeOf('A', ['10.0.0.2', '10.0.0.1'], ['10.0.0.1', '10.0.0.2'], '10.0.0.3'),
      AAAA: lifeOf('AAAA', ['2001:DB8:0:0::01', '::ffff:1.2.3.4'], ['2001:db8::1', '::ffff:1.2.3.4'], '::2'),
      CNAME: lifeOf('CNAME', ['WWW.Example.Test.'], ['www.example.test.'], 'other.invalid.'),
      PTR: lifeOf('PTR', ['www.example.test'], ['www.example.test.'], 'other.invalid.'),
      MX: lifeOf('MX', ['010  mail.invalid.'], ['10 mail.invalid.'], '20 other.invalid.'),
      SRV: lifeOf(
        'SRV',
        ['0 5 5060 example.test', '1 0 0 .'],
        ['0 5 5060 example.test.', '1 0 0 .'],
        '9 9 9 x.invalid.',
      ),
      'a TXT value over 255 bytes': lifeOf(
        'TXT',
        [`${'k'.repeat(254)}é"; x`, ''],
        ['""', `"${'k'.repeat(254)}\\195" "\\169\\"; x"`],
        '"other"',
      ),
    });

    test('names that differ in case or final dot are equal', async () => {
      await dns.update('example.test', ['add MiXed.example.test 60 CNAME TarGet.Example.test.']);
      const outcomes = await preview([
        set('mixED.Example.TEST.', 'CNAME', ['target.example.test'], { zone: 'EXAMPLE.test.' }),
      ]);
      expect(outcomes).toEqual([{}]);
    });

    test('a TTL that is left out is left alone, and one that is given is set', async () => {
      await dns.update('example.test', ['add ttl.example.test 77 A 10.0.0.1']);
      const [added] = await enforce([set('ttl.example.test', 'A', ['10.0.0.1', '10.0.0.2'])]);
      expect(added).toMatchObject({ action: 'update', diff: '+ttl.example.test. 77 A 10.0.0.2' });
      expect(added.inverse).toMatchObject({ values: ['10.0.0.1'], ttl: 77 });
      expect(errorsOf(await enforce([set('ttl.example.test', 'A', ['10.0.0.1', '10.0.0.2'], { ttl: 5 })]))).toEqual([]);
      expect(await recordsAt('example.test', 'ttl.')).toEqual([
        'ttl.example.test. 5 A 10.0.0.1',
        'ttl.example.test. 5 A 10.0.0.2',
      ]);
    });

    test('2,000 A and 2,000 PTR records take a transfer and two messages a zone, and spare the rest', async () => {
      const { address: server, counts } = await relayTo(dns.port);
      const forward = nodes(2000, 'bulk.test', { server });
      const reverse = forward.map(({ name, values }) =>
        set(values[0], 'PTR', [name], { server, zone: '10.in-addr.arpa' }),
      );
      const all = [...forward, ...reverse];

      expect(errorsOf(await enforce(all))).toEqual([]);
      expect(counts).toEqual({ transfer: 4, update: 4, query: 0, prerequisite: 0 });
      expect(await dns.records('bulk.test')).toEqual(
        [
          ...forward.map(({ name, values }) => `${name}. 300 A ${values[0]}`),
          'node-0.bulk.test. 600 TXT "unmanaged"',
          'unmanaged.bulk.test. 600 A 192.0.2.1',
        ].sort(),
      );
      expect(await dns.records('10.in-addr.arpa')).toContain('1.1.0.10.in-addr.arpa. 300 PTR node-257.bulk.test.');

      expect(changesIn(await enforce(all))).toEqual([]);
      expect(counts).toMatchObject({ transfer: 6, update: 4 });
    });

    test('a zone that may not be transferred is read with queries', async () => {
      const { address: server, counts } = await relayTo(dns.port);
      const records = nodes(200, 'secretive.test', { server });
      expect(errorsOf(await enforce(records))).toEqual([]);
      expect(await dns.records('secretive.test')).toHaveLength(200);
      expect(counts).toMatchObject({ update: 1, query: 401, prerequisite: 0 });
    });

    describe.each(['odd-transfer.test', 'odd-queries.test'])('in %s', (zone) => {
      const among = async (run, ...records) =>
        (await run([...records.map((each) => ({ ...each, zone })), ...nodes(16, zone)])).slice(0, records.length);

      test('what a wildcard answers for, or a dotted label resembles, does not exist', async () => {
        const outcomes = await among(
          preview,
          set(`real.wild.${zone}`, 'A', ['192.0.2.7']),
          set(`*.wild.${zone}`, 'A', ['192.0.2.7']),
          set(`gone.wild.${zone}`, 'A', [], { state: 'absent' }),
          set(`split.${zone}`, 'TXT', ['two strings']),
          set(`new.wild.${zone}`, 'A', ['192.0.2.7']),
          set(`deep.new.wild.${zone}`, 'A', ['192.0.2.7']),
          set(`new.aliases.${zone}`, 'CNAME', ['elsewhere.invalid']),
          set(`dotted.label.${zone}`, 'A', ['192.0.2.8']),
        );
        expect(outcomes.map(({ action, error }) => error ?? action ?? 'none')).toEqual([
          ...Array(4).fill('none'),
          ...Array(4).fill('create'),
        ]);
      });

      test('an update that the server would silently ignore is a failure that says why', async () => {
        const [beside, over, below] = await among(
          enforce,
          set(`alias.${zone}`, 'A', ['10.0.0.1']),
          set(`taken.${zone}`, 'CNAME', ['elsewhere.invalid']),
          set(`www.child.${zone}`, 'A', ['10.0.0.1']),
        );
        expect(beside.error).toContain(`alias.${zone} has a CNAME`);
        expect(over.error).toContain(`taken.${zone} has other records`);
        expect(below.error).toContain(`outside the zone: it belongs to child.${zone}`);
      });

      test('one batch puts a CNAME in the place of an address', async () => {
        const alias = set(`taken.${zone}`, 'CNAME', ['elsewhere.invalid']);
        expect(errorsOf(await among(enforce, alias, set(alias.name, 'A', [], { state: 'absent' })))).toEqual([]);
        expect(await recordsAt(zone, 'taken.')).toEqual([`taken.${zone}. 300 CNAME elsewhere.invalid.`]);
      });
    });

    test('the zone and the primary are found from the SOA', async () => {
      const found = dnsDriver({ network: { resolvers: () => [dns.address], port: dns.port } });
      const records = [
        set('a.b.found.example.test', 'A', ['10.0.0.1']),
        set('inner.example.test', 'TXT', ['apex']),
        set('alias.example.test', 'CNAME', ['found.bulk.test']),
        set('2001:db8::a:1', 'PTR', ['found.example.test']),
        set('given.inner.example.test', 'A', ['10.0.0.2'], { zone: 'inner.example.test' }),
        set('x.found.example.test', 'A', ['10.0.0.2'], { zone: 'found.example.test' }),
      ];
      const outcomes = await found.enforce(records.map(({ server: _server, ...record }) => record));

      expect(errorsOf(outcomes)).toEqual([expect.stringContaining('found.example.test is not a zone')]);
      expect(await dns.records('example.test')).toEqual(
        expect.arrayContaining([
          'a.b.found.example.test. 300 A 10.0.0.1',
          'alias.example.test. 600 CNAME found.bulk.test.',
        ]),
      );
      expect(await dns.records('inner.example.test')).toEqual([
        'given.inner.example.test. 300 A 10.0.0.2',
        'inner.example.test. 300 TXT "apex"',
      ]);
      expect(await dns.records('8.b.d.0.1.0.0.2.ip6.arpa')).toEqual([
        `1.0.0.0.a.${'0.'.repeat(19)}8.b.d.0.1.0.0.2.ip6.arpa. 300 PTR found.example.test.`,
      ]);
    });

    test('one refused record fails alone, and is found by halving', async () => {
      const { address: server, counts } = await relayTo(dns.port);
      const records = nodes(64, 'open.partly.test', { server, zone: 'partly.test' });
      records[41].name = 'forbidden.partly.test';
      const outcomes = await enforce(records);

      expect(outcomes.flatMap(({ error }, index) => (error ? [index] : []))).toEqual([41]);
      expect(outcomes[41].error).toMatch(/REFUSED|doesn't allow it/);
      expect(await dns.records('partly.test')).toHaveLength(63);
      expect(counts.update).toBe(13);
    });

    test('a zone that takes no updates is not split down to its records', async () => {
      const { address: server, counts } = await relayTo(dns.port);
      expect(errorsOf(await enforce(nodes(64, 'frozen.test', { server })))).toHaveLength(64);
      expect(counts).toMatchObject({ update: 1, prerequisite: 1 });
    });

    test('a record set too large for a message fails alone', async () => {
      const huge = set('huge.example.test', 'TXT', ['x'.repeat(66_000)]);
      const outcomes = await enforce([huge, set('small.example.test', 'TXT', ['x'])]);
      expect(outcomes.map(({ error }) => error)).toEqual([expect.stringContaining("doesn't fit"), undefined]);
    });

    const expectExactly = async (records, prefix) =>
      expect(await recordsAt('lossy.test', prefix)).toEqual(
        records.map((r) => `${r.name}. 300 A ${r.values[0]}`).sort(),
      );

    test.each(['closed', 'silent'])('an update whose reply is lost on a %s connection is sent again', async (how) => {
      let lost = 0;
      const { address: server, counts } = await relayTo(dns.port, (reply, kind, client) => {
        if (kind !== 'update' || lost++ > 0) return reply;
        if (how === 'closed') client.destroy();
        return undefined;
      });
      const records = nodes(50, 'lossy.test', { server }, how);
      const { enforce } = dnsDriver(how === 'silent' ? { network: { timeoutMs: 500 } } : {});

      expect(errorsOf(await enforce(records))).toEqual([]);
      expect(counts.update).toBeGreaterThanOrEqual(2);
      await expectExactly(records, how);
    });

    test('a zone whose update is unanswered holds up no other zone', async () => {
      const stop = new AbortController();
      const { address: server, counts } = await relayTo(dns.port, (reply, kind) =>
        kind === 'update' ? undefined : reply,
      );
      const records = ['lossy.test', 'example.test'].flatMap((zone) => nodes(1, zone, { server }, 'abreast'));
      const running = dnsDriver({ signal: stop.signal }).enforce(records);
      await expect.poll(() => counts.update).toBe(2);
      stop.abort();
      await running;
    });

    test('a run that stops in the middle of a batch is finished by the next', async () => {
      const stop = new AbortController();
      const { address: server } = await relayTo(dns.port, (reply, kind) => (kind === 'update' ? stop.abort() : reply));
      const prefix = `stopped-${'x'.repeat(50)}`;
      await dnsDriver({ signal: stop.signal }).enforce(nodes(600, 'lossy.test', { server }, prefix));
      const made = (await recordsAt('lossy.test', prefix)).length;
      expect([made > 0, made < 600]).toEqual([true, true]);

      const records = nodes(600, 'lossy.test', {}, prefix);
      expect(changesIn(await enforce(records))).toHaveLength(600 - made);
      await expectExactly(records, prefix);
    });

    test('a server that closes the connection after a few replies is asked for the rest', async () => {
      let replies = 0;
      const { address: server } = await relayTo(dns.port, (reply, _kind, client) => {
        if (client.writableEnded) return undefined;
        return ++replies % 7 === 0 ? void client.end() : reply;
      });
      const outcomes = await preview(nodes(40, 'secretive.test', { server }, 'impatient'));
      expect(outcomes.map(({ action, error }) => error ?? action)).toEqual(Array(40).fill('create'));
    });

    test.each(tsigAlgorithms)('%s signs and verifies', async (algorithm) => {
      const tsig = { name: `${algorithm.toUpperCase()}-key.`, algorithm, secret: `${dns.tsig.secret}\n` };
      expect(errorsOf(await enforce([set(`${algorithm}.example.test`, 'TXT', ['x'], { tsig })]))).toEqual([]);
    });

    test('each fault has its own message, and none shows the secret', async () => {
      const wrongSecret = Buffer.from('a secret that the server lacks').toString('base64');
      const attempt = async (more, driver = dnsDriver()) => {
        const [outcome] = await driver.enforce([
          set('x.example.test', 'A', ['10.0.0.1'], { zone: 'example.test', ...more }),
        ]);
        expect(`${outcome.error} ${outcome.diff}`).not.toMatch(/[A-Za-z0-9+/]{30}/);
        return outcome.error;
      };
      expect(await attempt({ tsig: { ...dns.tsig, secret: wrongSecret } })).toContain(
        'has another secret for the TSIG key',
      );
      expect(await attempt({ tsig: { ...dns.tsig, name: 'stranger' } })).toContain(
        `the key "stranger": The server doesn't know the TSIG key`,
      );
      expect(await attempt({}, dnsDriver({ skewMs: 5_430_000 }))).toMatch(/clock is 1h30m ahead of the server's/);
      expect(await attempt({}, dnsDriver({ skewMs: -5_430_000 }))).toMatch(/clock is 1h30m behind the server's/);
      expect(await attempt({ tsig: undefined })).toMatch(/refused the update|let this key or host change it/);
      expect(await attempt({ name: 'x.inner.example.test' })).toContain(
        'outside the zone: it belongs to inner.example.test',
      );
      expect(await attempt({ zone: 'x.example.test' })).toContain('The server has no zone x.example.test');
    });

    test('a reply that was changed on the way is not believed', async () => {
      await dns.update('example.test', ['add forged.example.test 60 TXT honest']);
      const { address: server } = await relayTo(dns.port, (reply) => {
        if (reply.includes('honest')) reply.write('forged', reply.indexOf('honest'));
        return reply;
      });
      const forged = set('forged.example.test', 'TXT', ['forged'], { server, zone: 'example.test' });
      const [outcome] = await preview([forged, ...nodes(16, 'example.test', { server })]);
      expect(outcome.error).toContain("The reply's signature is not that of the TSIG key");
    });
  });
}
