import type { LoadResult } from '@trueup/language/compile/compiler';
import { systemClock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { loadedBytes, SiteCache } from './site-cache.ts';

const files = [{ path: 'site.yaml', size: 5000 }];
const good: LoadResult = { warnings: [], summary: { policies: [], resources: 0 } };
const timedOut: LoadResult = { warnings: [], errors: [{ file: '.', line: 1, column: 1, message: 'It took long.' }] };

function openCache(budgetBytes?: number) {
  const state = { loads: 0, now: 0, seed: 1, loaded: new Set<string>(), answers: [] as (LoadResult | Error)[] };
  const random = () => {
    state.seed = (state.seed * 48_271) % 2_147_483_647;
    return state.seed / 2_147_483_647;
  };
  const clock = { ...systemClock, elapsed: () => state.now, random };
  const cache = new SiteCache({ unload: async (key) => void state.loaded.delete(key) }, clock, budgetBytes);
  const use = (namespace: string, { revision = 1, isUpload = false, work = async () => {} } = {}) => {
    const key = `${namespace}/${revision}`;
    const load = async () => {
      state.loads++;
      const answer = state.answers.shift() ?? good;
      if (answer instanceof Error) throw answer;
      state.loaded.add(key);
      return answer;
    };
    return cache.using({ key, namespace, files, load, isUpload }, (result) => work().then(() => result));
  };
  const loadsOfBatch = async (namespaces: number) => {
    const before = state.loads;
    for (let index = 0; index < namespaces; index++) await use(`team-${index}`);
    return state.loads - before;
  };
  return { state, use, loadsOfBatch };
}

test.each([8, 9, 100, limits.namespaces])('with %i namespaces, only the first batch loads sites', async (count) => {
  const { loadsOfBatch } = openCache();
  expect([await loadsOfBatch(count), await loadsOfBatch(count)]).toEqual([count, 0]);
});

test('a little past the budget, only a few sites are loaded again', async () => {
  const { state, loadsOfBatch } = openCache(100 * loadedBytes(files));
  await loadsOfBatch(105);
  for (let batch = 0; batch < 5; batch++) expect(await loadsOfBatch(105)).toBeLessThan(20);
  expect(state.loaded.size).toBe(100);
});

test("a namespace's old revisions go before another's site, and a site in use stays", async () => {
  const { state, use, loadsOfBatch } = openCache(12 * loadedBytes(files));
  const applyMany = async () => {
    for (let revision = 2; revision < 50; revision++) await use('busy', { revision });
  };
  await use('busy', { work: applyMany });
  expect([state.loaded.size, state.loaded.has('busy/1')]).toEqual([limits.loadedSites, true]);

  await loadsOfBatch(9);
  await applyMany();
  expect(await loadsOfBatch(9)).toBe(0);
});

test('after a load that timed out or threw, the next use loads the site', async () => {
  const { state, use } = openCache();
  state.answers.push(timedOut, new Error('The store is away.'));
  expect(await use('a')).toBe(timedOut);
  await expect(use('a')).rejects.toThrow('away');
  expect([await use('a'), await use('a'), state.loads]).toEqual([good, good, 3]);
});

test('errors that repeat stand for a while, except against an upload', async () => {
  const { state, use } = openCache();
  state.answers.push(timedOut, timedOut, timedOut);
  for (let round = 0; round < 5; round++) await use('a');
  expect(state.loads).toBe(2);
  await use('a', { isUpload: true });
  expect([await use('a'), state.loads]).toEqual([timedOut, 3]);
  state.now += limits.siteRetryMs;
  expect(await use('a')).toBe(good);
});
