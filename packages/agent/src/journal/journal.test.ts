import { systemClock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import type { Operation } from '@trueup/shared/protocol/report';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { Journal } from './journal.ts';
import { decodeJournal, type Entry, encodeJournal, encodeLine, type Rows } from './journal-format.ts';
import { memoryDisk } from './memory-disk.fixture.ts';
import { Outbox } from './outbox.ts';

async function open(disk = memoryDisk()) {
  const journal = await Journal.open(disk, systemClock);
  onTestFinished(() => journal.close());
  return { journal, disk, owed: journal.table('owed') };
}

const flat = (rows: Rows) => [...rows].flatMap(([table, values]) => [...values].map((row) => [table, ...row])).sort();

function replay(lines: Entry[][]) {
  const values = new Map<string, unknown[]>();
  for (const [table, key, value] of lines.flat()) {
    if (value === undefined) values.delete(`${table} ${key}`);
    else values.set(`${table} ${key}`, [table, key, value]);
  }
  return [...values.values()].sort();
}

const place = [fc.constantFrom('owed', 'once'), fc.constantFrom('a', 'b', '__proto__', 'é\n')] as const;
const entry: fc.Arbitrary<Entry> = fc.oneof(fc.tuple(...place), fc.tuple(...place, fc.string({ unit: 'binary' })));
const history = fc.array(fc.array(entry, { maxLength: 4 }), { minLength: 1 });
const start = encodeJournal(new Map());
const seeded = { seed: 7, numRuns: 500 };

test('a journal that is cut anywhere gives exactly the writes that were whole', () => {
  const property = fc.property(history, fc.nat(), (lines, cut) => {
    const tail = Buffer.from(lines.map(encodeLine).join(''));
    const kept = tail.subarray(0, cut % (tail.length + 1));
    const whole = kept.filter((byte) => byte === 0x0a).length;
    const { rows, condition } = decodeJournal(Buffer.concat([Buffer.from(start), kept]));
    expect(flat(rows)).toEqual(replay(lines.slice(0, whole)));
    expect(condition).toBe(kept.length === 0 || kept.at(-1) === 0x0a ? 'sound' : 'torn');
  });
  fc.assert(property, seeded);
});

test('a changed byte is always noticed, and costs only the lines that it touches', () => {
  const property = fc.property(history, fc.nat(), fc.integer({ min: 1, max: 255 }), (lines, where, flip) => {
    const all = [[], ...lines];
    const bytes = Buffer.from(start + lines.map(encodeLine).join(''));
    const at = where % bytes.length;
    const first = bytes.subarray(0, at).filter((byte) => byte === 0x0a).length - 1;
    const last = bytes[at] === 0x0a ? first + 1 : first;
    bytes[at] ^= flip;
    const { rows, condition } = decodeJournal(bytes);
    expect(flat(rows)).toEqual(replay(all.filter((_, line) => line < first || line > last)));
    expect(condition).toBe(first >= 0 && last >= all.length - 1 ? 'torn' : 'damaged');
  });
  fc.assert(property, seeded);
});

test('any bytes, and any JSON with a good checksum, can be read', () => {
  const line = fc.jsonValue().map((value) => Buffer.from(encodeLine(value as Entry[])));
  const property = fc.property(fc.array(fc.oneof(line, fc.uint8Array())), (parts) => {
    expect(decodeJournal(Buffer.concat([Buffer.from(start), ...parts])).rows).toBeInstanceOf(Map);
  });
  fc.assert(property, seeded);
});

test('an older format is upgraded step by step', () => {
  const rename = (from: string, to: string) => (rows: Rows) => {
    rows.set(to, rows.get(from) ?? new Map()).delete(from);
  };
  const bytes = Buffer.from(encodeLine({ format: 1 }) + encodeLine([['one', 'key', 1]]));
  const { rows, condition } = decodeJournal(bytes, [rename('one', 'two'), rename('two', 'three')]);
  expect([flat(rows), condition]).toEqual([[['three', 'key', 1]], 'outdated']);
});

test('a newer format is refused untouched', async () => {
  const disk = memoryDisk(new Map([['journal', Buffer.from(`${encodeLine({ format: 99 })}whatever`)]]));
  await expect(open(disk)).rejects.toMatchObject({ code: 'journal-too-new' });
  expect(disk.writes).toBe(0);
});

test('what is written after a torn tail can be read', async () => {
  const first = await open(memoryDisk(new Map([['journal', Buffer.from(`${start}1234 [["ow`)]])));
  first.owed.set('a', 1);
  await first.journal.flush();
  const second = await open(first.disk);
  expect([second.owed.get('a'), second.journal.damaged]).toEqual([1, false]);
});

test('callers that flush together share one write, and a write that failed is made up for', async () => {
  const { journal, disk, owed } = await open();
  const write = (key: string) => {
    owed.set(key, 1);
    return journal.flush();
  };
  await Promise.all(['a', 'b', 'c'].map(write));
  expect(disk.writes).toBe(1);

  disk.beforeWrite = () => 0.5;
  owed.set('d', 1);
  await expect(journal.flush()).rejects.toMatchObject({ code: 'journal-unwritable' });
  disk.beforeWrite = () => undefined;
  await expect.poll(() => journal.failure).toBeUndefined();
  expect([...(await open(disk)).owed.rows.keys()]).toEqual(['a', 'b', 'c', 'd']);
});

test('it stays bounded, also over many short runs', async () => {
  const disk = memoryDisk();
  for (let run = 0; run < 40; run++) {
    const { journal } = await open(disk);
    for (let write = 0; write < 10; write++) {
      journal.table('keys').set('big', `${run} ${write}`.padEnd(10_000));
      await journal.flush();
      expect(disk.files.get('journal')?.length).toBeLessThan(limits.journalSlackBytes + 40_000);
    }
  }
});

const operation = (id: string, rest: Partial<Operation> = {}) => ({ id, ...rest }) as Operation;

test('an operation is offered only once it is durable, and until it is acknowledged', async () => {
  const { journal, disk } = await open();
  const outbox = new Outbox(journal);
  for (const id of ['a', 'b']) outbox.add(operation(id));
  expect(outbox.oldestDurable(9)).toEqual([]);
  outbox.acknowledge(['a']);
  await journal.flush();
  expect(new Outbox((await open(disk)).journal).oldestDurable(9)).toEqual([{ id: 'b' }]);
});

test('a full outbox drops the oldest operations, but for those that the server acts on', async () => {
  const { journal } = await open();
  const outbox = new Outbox(journal);
  outbox.add(operation('first', { once: 'digest' }));
  for (let at = 0; at < limits.unacknowledgedOperations; at++) outbox.add(operation(String(at)));
  await journal.flush();
  const ids = outbox.oldestDurable(1e6).map(({ id }) => id);
  expect(ids.slice(0, 2)).toEqual(['first', String(outbox.dropped)]);
  expect(ids.length + outbox.dropped).toBe(limits.unacknowledgedOperations + 1);
  outbox.acknowledge(ids);
  expect(outbox.dropped).toBe(0);
});
