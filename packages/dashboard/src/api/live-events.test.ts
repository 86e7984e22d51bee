import { systemClock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LiveEvents } from './live-events.ts';

// A server that is killed is tested in a browser. This one hangs, as behind a NAT that has dropped the connection.
test('a silent stream counts as lost, and the next one says that news were missed', async () => {
  vi.useFakeTimers();
  const stop = new AbortController();
  onTestFinished(() => {
    stop.abort();
    vi.useRealTimers();
  });
  const streams = [];
  const send = async (_route, { query, signal }) => {
    const start = (stream) => {
      signal.addEventListener('abort', () => stream.error(signal.reason));
      streams.push({ after: query.after, write: (text) => stream.enqueue(new TextEncoder().encode(text)) });
    };
    return new Response(new ReadableStream({ start }));
  };
  const live = new LiveEvents({ send }, systemClock, 7);
  const told = [];
  live.batches.subscribe(({ events, missed }) => told.push(missed ? 'missed' : events.map(({ id }) => id)));
  live.lostSince.subscribe((since) => told.push(since === undefined ? 'back' : 'lost'));
  void live.follow(stop.signal);

  for (const text of ['data: {"id":8}\n\ndata: {"id":9}\n\ndata: {"i', 'd":10}\n\n', ':\n\n']) {
    streams[0].write(text);
    await vi.advanceTimersByTimeAsync(limits.dashboardSilenceMs - 1000);
  }
  expect(told).toEqual([[8, 9], [10]]);

  await vi.advanceTimersByTimeAsync(2000);
  expect(told.slice(2)).toEqual(['lost', 'back', 'missed']);
  expect(streams.map(({ after }) => after)).toEqual([7, undefined]);
});

test('a stream that the server closes, and then refuses, shows as lost until the views can read again', async () => {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const send = vi
    .fn()
    .mockResolvedValueOnce(new Response('data: {"i'))
    .mockRejectedValueOnce(new Error('This token has 250 event streams open.'))
    .mockResolvedValue(new Response(new ReadableStream()));
  const live = new LiveEvents({ send }, { ...systemClock, random: () => 0 }, 7);
  const told = [];
  live.batches.subscribe(({ events, missed }) => told.push(missed ? 'missed' : events));
  live.lostSince.subscribe((since) => told.push(since === undefined ? 'back' : 'lost'));
  void live.follow(stop.signal);

  await expect.poll(() => told).toEqual(['lost', 'back', 'missed']);
});
