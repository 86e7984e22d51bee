import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { packBatches, unpackBatch } from './relay-batch.ts';

const message = (id: number, ...bodies: string[]) => ({
  ...{ id: String(id), from: 'server', host: `host-${id}`, timeoutMs: 1 },
  question: { type: 'preview', namespace: 'default', policies: [], bodies },
});

test('a body that many hosts are asked about travels once', () => {
  const messages = Array.from({ length: 200 }, (_, id) => message(id, 'x'.repeat(10_000), `own ${id}`, '0'));
  const batches = packBatches(messages);

  expect(batches.join().length).toBeLessThan(100_000);
  expect(batches.flatMap(unpackBatch)).toEqual(messages);
});

test('large messages get batches of their own', () => {
  const messages = ['a', 'b', 'a'].map((sign, id) => message(id, sign.repeat(limits.relayBatchChars)));
  const batches = packBatches(messages).map(unpackBatch);

  expect(batches.map((each) => each.map(({ question }) => question.bodies[0][0]))).toEqual([['a'], ['b'], ['a']]);
});
