import { systemClock } from '@trueup/shared/clock';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { FleetMirror } from './fleet-mirror.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const host = (name, state = 'converged', message = undefined) => ({ name, state, message, connected: true });
const status = (name, state) => ({ type: 'host.status', host: name, data: { state, connected: true } });

/** A mirror whose reads wait until the test answers them. */
function watchedMirror() {
  const reads = [];
  const list = (_route, filter) => new Promise((resolve, reject) => reads.push({ filter, resolve, reject }));
  const mirror = new FleetMirror({ list }, systemClock, new AbortController().signal);
  return {
    mirror,
    reads,
    unwatch: mirror.watch(),
    tell: (...events) => mirror.applyEvents({ events, missed: false }),
    shown: () => mirror.hosts.value.data.map(({ name, state, message }) => [name, state, message].join(' ').trim()),
    async answer(...items) {
      reads.shift().resolve({ items });
      await vi.advanceTimersByTimeAsync(1000);
    },
  };
}

test('what happens during a read is not undone by its answer', async () => {
  const { tell, answer, shown } = watchedMirror();
  tell(status('web-2', 'converging'), { type: 'host.removed', host: 'web-3' }, status('web-9', 'converged'));
  await answer(host('web-10'), host('web-2', 'failed', 'Old news.'), host('web-3'));
  expect(shown()).toEqual(['web-2 converging', 'web-9 converged', 'web-10 converged']);
});

test('a storm of events costs one more read, of the hosts with a problem', async () => {
  const { tell, answer, shown, reads } = watchedMirror();
  await answer(host('a'), host('b'));
  tell(status('a', 'converging'), status('a', 'converged'));
  expect(reads).toEqual([]);

  for (let round = 0; round < 1000; round++) tell(status('b', 'failed'));
  expect(shown()).toEqual(['a converged', 'b failed']);
  expect(reads.map(({ filter }) => filter.state)).toEqual([expect.arrayContaining(['failed'])]);
  await answer(host('b', 'failed', 'First.'));
  await answer(host('b', 'failed', 'Second.'));
  expect({ shown: shown(), reads }).toEqual({ shown: ['a converged', 'b failed Second.'], reads: [] });
});

test('after missed events everything is read again, once someone watches, until it works', async () => {
  const { mirror, unwatch, answer, shown, reads } = watchedMirror();
  await answer(host('a'), host('gone'));
  unwatch();
  mirror.applyEvents({ events: [], missed: true });
  expect(reads).toEqual([]);

  mirror.watch();
  reads.shift().reject(new Error('No answer.'));
  await vi.advanceTimersByTimeAsync(6000);
  expect(mirror.hosts.value).toMatchObject({ error: 'No answer.', data: { length: 2 } });
  await answer(host('a', 'drifted', 'It differs.'));
  expect(shown()).toEqual(['a drifted It differs.']);
});

test('a repair is shown for a while after the last one', async () => {
  const { mirror, tell, answer } = watchedMirror();
  await answer(host('a'));
  for (const resource of ['file:/first', 'file:/second']) {
    tell({ type: 'drift.repaired', host: 'a', data: { resource } });
    await vi.advanceTimersByTimeAsync(6000);
    expect(mirror.hosts.value.data[0].repaired).toBe(resource);
  }
  await vi.advanceTimersByTimeAsync(6000);
  expect(mirror.hosts.value.data[0].repaired).toBeUndefined();
});

test("running commands follow each namespace's events with no read, also during one", async () => {
  const { mirror, tell, answer, reads } = watchedMirror();
  const commands = (namespace, ...ids) => ({
    type: 'host.commands',
    host: 'a',
    namespace,
    data: { running: ids.map((resource) => ({ namespace, resource })) },
  });
  const running = () => mirror.hosts.value.data[0].running.map(({ resource }) => resource);
  tell(commands('web', 'exec:build'), commands('db', 'exec:migrate'), status('a', 'converging'));
  await answer(host('a'));
  expect(running()).toEqual(['exec:build', 'exec:migrate']);
  tell(commands('web'), status('a', 'converged'));
  expect([running(), reads]).toEqual([['exec:migrate'], []]);
});
