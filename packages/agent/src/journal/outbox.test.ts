import { systemClock } from '@trueup/shared/clock';
import { expect, test } from 'vitest';
import { operationOf } from '../link/link.fixture.ts';
import { Journal } from './journal.ts';
import { memoryDisk } from './memory-disk.fixture.ts';
import { Outbox } from './outbox.ts';

const ran = (once: string) => [{ once, outcome: 'succeeded' as const }];

test.for([
  ['a store that has it all gets nothing', { ahead: false, ranOnce: ran('second') }, []],
  ['a store that lacks a run-once command gets its output', { ahead: false, ranOnce: ran('first') }, ['new']],
  ['a restored store gets the output of a guarded command', { ahead: true, ranOnce: ran('second') }, ['guarded']],
] as const)('after a restart, %s', async ([, welcome, resent]) => {
  const disk = memoryDisk();
  const before = await Journal.open(disk, systemClock);
  const acknowledged = new Outbox(before);
  acknowledged.add(operationOf('old', { once: 'first', remember: { key: 'token', value: '1' } }));
  acknowledged.add(operationOf('new', { once: 'second', remember: { key: 'token', value: '2' } }));
  acknowledged.add(operationOf('guarded', { remember: { key: 'public-key', value: '3' } }));
  acknowledged.acknowledge(['old', 'new', 'guarded']);
  await before.close();

  const journal = await Journal.open(disk, systemClock);
  const outbox = new Outbox(journal);
  outbox.resendLostOutputs(welcome);
  await journal.close();

  expect(outbox.oldestDurable(10).map(({ id }) => id)).toEqual(resent);
});
