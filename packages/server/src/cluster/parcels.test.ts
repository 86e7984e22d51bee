import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { packParcels, unpackParcel } from './parcels.ts';

const letter = (id: number, ...bodies: string[]) => ({
  ...{ id: String(id), from: 'server', host: `host-${id}`, timeoutMs: 1 },
  question: { type: 'preview', namespace: 'default', policies: [], bodies },
});

test('a body that many hosts are asked about travels once', () => {
  const letters = Array.from({ length: 200 }, (_, id) => letter(id, 'x'.repeat(10_000), `own ${id}`, '0'));
  const parcels = packParcels(letters);

  expect(parcels.join().length).toBeLessThan(100_000);
  expect(parcels.flatMap(unpackParcel)).toEqual(letters);
});

test('large letters get parcels of their own', () => {
  const letters = ['a', 'b', 'a'].map((sign, id) => letter(id, sign.repeat(limits.parcelChars)));
  const parcels = packParcels(letters).map(unpackParcel);

  expect(parcels.map((each) => each.map(({ question }) => question.bodies[0][0]))).toEqual([['a'], ['b'], ['a']]);
});
