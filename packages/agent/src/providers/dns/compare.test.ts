import { expect, test } from 'vitest';
import { compare } from './compare.ts';
import { emptySet } from './record-set.ts';

test('a record set that shrinks names the records that go, and one that only changes does not', () => {
  const held = { ...emptySet(), values: ['192.0.2.1', '192.0.2.2'], ttl: 60 };
  const removesFor = (...values: string[]) => compare({ owner: 'a.test', record: 'A', ttl: 30, values }, held)?.removes;
  expect(removesFor('192.0.2.1')).toEqual(['a.test. 60 A 192.0.2.2']);
  expect(removesFor('192.0.2.1', '192.0.2.3')).toBeUndefined();
});
