// What a run does for a built-in command that is no site's own text, as an upgrade of packages is.
import { sleep } from '@trueup/shared/clock';
import { expect, test } from 'vitest';
import { defineProvider } from '../../providers/provider.ts';
import { policy, resource } from '../engine.fixture.ts';
import { simulatedHost, value } from '../simulated.fixture.ts';
import { give, hour, orderOf, resultOf } from './tasks.fixture.ts';

async function startWith(work: { left: number }) {
  const tool = defineProvider<object, string>({
    kind: 'command',
    type: 'tool',
    observe: async (_resources, { declared, task }) => [
      [...declared('value').map(({ name }) => name), ...task.onHold('value')].join(),
    ],
    diff: () => (work.left > 0 ? { action: 'run', diff: '' } : undefined),
    remark: (names) => `It left ${names} alone.`,
    async apply(_work, { clock }) {
      work.left--;
      await sleep(clock, 1000);
      return [{}];
    },
    once: () => ({ text: 'tool', idempotent: true }),
    isIdempotent: () => true,
  });
  const host = await simulatedHost([tool]);
  await host.welcome();
  await host.apply([policy('base', [value('pinned')])]);
  const hold = { by: 'ann', reason: 'Debugging.', until: host.clock.now() + hour };
  await host.engine.setHolds(['value:paused:i386', 'task:other'].map((resource) => ({ ...hold, resource })));
  await give(host, orderOf('r1', [value('own'), resource('tool', 'all')]));
  await host.pass(0);
  return host;
}

test("it sees the policies' resources and those on hold, and can say why it had nothing to do", async () => {
  const host = await startWith({ left: 0 });

  expect(resultOf(host, 'r1').steps[1]).toMatchObject({
    status: 'unchanged',
    message: 'It left pinned,paused:i386 alone.',
  });
});

test("it fails while a policy can't be read", async () => {
  const host = await startWith({ left: 0 });
  for (const [name, bytes] of host.files)
    if (name !== 'journal' && bytes.includes('value:pinned')) host.files.delete(name);
  await host.crashAndRestart();
  await host.welcome();

  await give(host, orderOf('r2', [resource('tool', 'all')]));
  await host.pass(0);

  expect(resultOf(host, 'r2')).toMatchObject({ status: 'failed', message: expect.stringContaining("can't be read") });
});

test('after a restart it does what is left, if its type says that this is safe', async () => {
  const work = { left: 2 };
  const host = await startWith(work);

  await host.crashAndRestart();
  await host.welcome();
  await host.pass(2000);

  expect([resultOf(host, 'r1').status, work.left]).toEqual(['succeeded', 0]);
});
