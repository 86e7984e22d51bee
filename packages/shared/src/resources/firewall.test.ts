import { expect, test } from 'vitest';
import { firewall } from './firewall.ts';

test("a rule's claims grow with its ports plus its sources, and still tell lists of sources apart", () => {
  const ports = Array.from({ length: 1000 }, (_, n) => `${n + 1}/tcp`);
  const from = Array.from({ length: 1000 }, (_, n) => `10.0.${n >> 8}.${n & 255}`);
  const keysOf = (sources: string[]) => firewall.claims('rule', { ports, from: sources }).map(({ key }) => key);
  expect(keysOf(from).join().length).toBeLessThan(100_000);
  expect(keysOf(from.toReversed())).toEqual(keysOf(from));
  expect(keysOf(from.with(999, '10.9.9.9')).at(-1)).not.toBe(keysOf(from).at(-1));
});
