import { text } from 'node:stream/consumers';
import { EventFeed } from '@trueup/server/activity/event-feed';
import { systemClock } from '@trueup/shared/clock';
import { expect, onTestFinished, test, vi } from 'vitest';
import { openRequest } from '../support/open-request.ts';
import { queryStore } from '../support/query-store.ts';
import { enrolScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { withToken } from '../support/teams.ts';
import { withLimits } from '../support/with-limits.ts';

const addEvents = (server, count: number, chars: number) =>
  queryStore(
    server,
    `with recursive n(i) as (select 1 union all select i + 1 from n where i < ${count})
     insert into events (at, type, record) select 0, 'drift.found', '{"message":"${'x'.repeat(chars)}","data":{}}' from n`,
  );

function follow(operator, query = '') {
  const { sent, response } = openRequest(operator, `GET /events?${query}`);
  sent.end();
  return response;
}

const idsIn = (stream: string) => [...stream.matchAll(/^id: (\d+)\n.*\n\n/gm)].map(([, id]) => Number(id));

test('a stream that is never read is closed, and gives its place to one that is', async () => {
  withLimits({ tokenEventStreams: 1, eventStreams: 2, unreadEventsMs: 300 });
  const server = await startServerInProcess();
  const [second, third] = await Promise.all(['b', 'c'].map((name) => withToken(server, { name, role: 'viewer' })));
  const [unread, quiet] = [await follow(server), await follow(second, 'type=rollout')];
  expect((await server.api.send('GET /events')).body.detail).toContain('This token has 1 event streams open');
  expect(await third.api.send('GET /events')).toMatchObject({ status: 429, headers: { 'retry-after': '5' } });

  // More than the kernel's buffers take. Events that come this way send no hint, but the enrolment's does.
  await addEvents(server, 200, 64_000);
  await enrolScripted(server, 'web-1');

  await expect.poll(async () => (await server.api.send('GET /events?follow=false')).status).toBe(200);
  await expect(text(unread)).rejects.toMatchObject({ code: 'ECONNRESET' });
  expect([quiet.destroyed, (await second.api.send('GET /events')).status]).toEqual([false, 429]);
});

test('pages join without a gap, and a client is told of events that are gone', async () => {
  const server = await startServerInProcess();
  await addEvents(server, 700, 1);
  await addEvents(server, 5, 40_000);
  const stored = (await server.events()).map(({ id }) => id);
  const read = async (after: number) => text(await follow(server, `follow=false&after=${after}`));

  for (const stream of await Promise.all([read(0), read(0), read(0)])) expect(idsIn(stream)).toEqual(stored);

  await queryStore(server, 'delete from events where id <= 100');
  expect(await read(100)).not.toContain(': missed');
  expect(await read(99)).toContain('\n: missed\n');
  expect(await read(1_000_000)).toContain('\n: missed\n');
});

test('a stream that is not read is woken once, however many events come', async () => {
  const onHint = vi.fn();
  await new EventFeed({ onHint }, systemClock).follow({ after: 0 }, undefined, new AbortController().signal).next();
  const abort = vi.spyOn(AbortController.prototype, 'abort');
  onTestFinished(() => abort.mockRestore());

  for (let count = 0; count < 100; count++) onHint.mock.calls[0][0]({ type: 'events' });

  expect(abort).toHaveBeenCalledOnce();
});
