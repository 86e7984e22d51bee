import { systemClock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { expect, test, vi } from 'vitest';
import { ApiError } from './api-errors.ts';
import { followRun, readRun, startRun } from './runs.ts';

const lost = new TrueupError('unreachable', "Can't reach the server.");
const never = new AbortController().signal;

/** Its time passes as soon as it is waited for. */
function hastyClock() {
  let now = 0;
  const after = (ms, callback) => {
    now += ms;
    return systemClock.after(0, callback);
  };
  return { ...systemClock, elapsed: () => now, after };
}

/** The last answer is repeated. */
function answering(...answers) {
  const call = vi.fn(async () => {
    const answer = answers.length > 1 ? answers.shift() : answers[0];
    if (answer instanceof Error) throw answer;
    return answer;
  });
  return { call, sent: () => call.mock.calls.map(([, { body, query }]) => body ?? query) };
}

const request = { target: 'web', command: 'reboot', key: 'k1' };

test('a start whose reply is lost is sent again with the same key', async () => {
  const client = answering(lost, new ApiError(503, 'unavailable', 'Starting.'), { id: 'r1' });

  expect(await startRun(client, request, hastyClock(), never)).toEqual({ id: 'r1' });
  expect(client.sent()).toEqual([request, request, request]);
});

test('a refused start is not repeated, and one that is never answered may have started', async () => {
  const refusing = answering(new ApiError(409, 'conflict', 'The hosts have changed.'));
  await expect(startRun(refusing, request, hastyClock(), never)).rejects.toThrow('The hosts have changed.');
  expect(refusing.sent()).toHaveLength(1);

  await expect(startRun(answering(lost), request, hastyClock(), never)).rejects.toThrow('The run may have started');
});

test('following goes on from its position after the server was lost', async () => {
  const client = answering({ hosts: ['a'], position: 4 }, lost, lost, lost, { hosts: ['b'], position: 5, done: true });
  const onLost = vi.fn();
  const hosts = [];
  for await (const reply of followRun(client, 'r1', hastyClock(), never, onLost)) hosts.push(...reply.hosts);

  expect(hosts).toEqual(['a', 'b']);
  expect(client.sent().map(({ after }) => after)).toEqual([0, 4, 4, 4, 4]);
  expect(onLost).toHaveBeenCalledOnce();
});

test('a run is read with the hosts of all its pages', async () => {
  const client = answering(
    { id: 'r1', hosts: ['a'], nextCursor: 'a' },
    { hosts: ['b'], nextCursor: 'b' },
    { hosts: ['c'] },
  );

  expect(await readRun(client, 'r1')).toEqual({ id: 'r1', hosts: ['a', 'b', 'c'] });
  expect(client.sent().map(({ cursor }) => cursor)).toEqual([undefined, 'a', 'b']);
});
