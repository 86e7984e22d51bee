import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Heap } from './heap.ts';

test('items come back by rising rank, however pushes and pops take turns', () => {
  fc.assert(
    fc.property(fc.array(fc.option(fc.nat(20), { freq: 3 }), { maxLength: 60, size: 'max' }), (ranksOrPops) => {
      const heap = new Heap();
      const model = [];
      for (const rank of ranksOrPops) {
        if (rank === null) expect(heap.pop()?.rank).toBe(model.shift());
        else {
          heap.push({ rank });
          model.push(rank);
          model.sort((a, b) => a - b);
        }
        expect(heap.peek()?.rank).toBe(model[0]);
      }
    }),
  );
});
