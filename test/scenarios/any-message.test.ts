// Sound messages with awkward values put in at random places. MESSAGE_RUNS sets how many.
import { sha256 } from '@trueup/shared/digest';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { enrolScripted, joinScripted, reportOn } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { describeOnBothDatabases } from '../support/with-postgres.ts';

const numRuns = Number(process.env.MESSAGE_RUNS ?? 60);
const texts = ['', '\0', '\ud800', '__proto__', 'constructor', "'; --", '\x1b[2J', 'x'.repeat(4000)];
const numbers = [0, 2 ** 31, 2 ** 48, 8.64e15, Number.MAX_SAFE_INTEGER];
const others = [null, true, -1, 0.5, 'x', [], [[]], {}, JSON.parse('{"__proto__":{"a":1},"\\u0000":"\\ud800"}')];

function soundMessages({ epoch, connection }, catalog) {
  const resource = 'file:/a';
  const place = { namespace: 'default', policy: 'app', resource };
  const { agent, policies } = reportOn(catalog, () => 'failed');
  const resources = [{ id: resource, appliedVersion: 0, status: 'drifted', message: 'm', action: 'update', diff: 'd' }];
  const operation = {
    ...{ ...place, id: connection, version: 1, action: 'run', cause: 'drift', outcome: 'succeeded', at: 1 },
    ...{ diff: 'd', message: 'm', once: sha256(''), remember: { key: 'k', value: 'v' } },
  };
  const checkpoint = {
    ...{ type: 'checkpoint', epoch, connection, seq: 1, full: true, operations: [operation] },
    agent: {
      ...agent,
      holds: [{ resource, reason: 'r', until: 4e12, by: 'b' }],
      problems: [{ code: 'c', message: 'm', fatal: true }],
    },
    policies: policies.map((policy) => ({ ...policy, message: 'm', resources, omitted: 1 })),
    removed: [{ namespace: 'default', policy: 'old' }],
    facts: { os: { family: 'debian' }, network: { ipv4: '192.0.2.1' } },
    packages: { nginx: '1.22' },
  };
  return [
    ...Array(12).fill(checkpoint),
    { type: 'pull', held: agent.catalog },
    { type: 'fetch', digests: [policies[0].digest] },
    { type: 'rekey', publicKey: 'k' },
    { type: 'refusal', code: 'malformed', message: 'm', request: 'r', retryAfterMs: 1 },
  ];
}

const placesIn = (value) =>
  value && typeof value === 'object'
    ? Object.keys(value).flatMap((key) => [[value, key], ...placesIn(value[key])])
    : [];

/** Most values keep their type, so that the message passes its schema and reaches the store. */
function spoil(message, { at, pick, keepType }) {
  const places = placesIn(message);
  const [parent, key] = places[at % places.length];
  const values = (keepType && { string: texts, number: numbers }[typeof parent[key]]) || others;
  parent[key] = structuredClone(values[pick % values.length]);
}

const evenly = fc.noBias(fc.nat());
const edit = fc.record({ at: evenly, pick: evenly, keepType: evenly.map((n) => n % 5 > 0) });

describeOnBothDatabases('whatever an agent says', () => {
  test(
    'is taken or refused, leaves its host readable, and disturbs no other',
    async () => {
      const server = await startServerInProcess();
      await server.apply(siteOf(file('/a', '{{ facts.os.family | default("") }}')));
      const [good, token] = [await joinScripted(server, 'good'), await server.joinToken()];
      let [hosts, taken] = [0, 0];

      const property = fc.asyncProperty(evenly, fc.array(edit, { minLength: 1, maxLength: 2 }), async (kind, edits) => {
        const { name, connect } = await enrolScripted(server, `bad-${hosts++}`, {}, token);
        const link = await connect();
        const messages = soundMessages(link.greeting, good.catalog);
        const message = structuredClone(messages[kind % messages.length]);
        for (const each of edits) spoil(message, each);

        link.send(message);
        // Some messages get no answer. This one always does.
        if (message.type !== 'checkpoint') link.send({ type: 'fetch', digests: [sha256('')] });

        const answer = await link.next('ack', 'policies', 'refusal');
        // The server has asked for no key, so even a sound one is out of place.
        const reasons = ['malformed', message.type === 'rekey' ? 'unexpected' : 'unknown-message'];
        if (answer.type === 'refusal') expect(reasons).toContain(answer.code);
        if (answer.verdict === 'accept') taken++;
        await Promise.all([server.show(name), server.operations(`host=${name}`), server.api.call('GET /drift')]);
        expect(await good.report()).toBe('accept');
        link.socket.terminate();
        await server.api.call(`DELETE /hosts/${name}`);
      });
      await expect.poll(() => good.catalog).toBeDefined();
      await fc.assert(property, { seed: 1, numRuns, endOnFailure: true });

      expect(taken).toBeGreaterThan(numRuns / 10);
    },
    180_000 + numRuns * 1000,
  );
});
