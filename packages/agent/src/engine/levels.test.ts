import { expect, test } from 'vitest';
import { defineProvider, type Notified } from '../providers/provider.ts';
import { fetched, policy, resource } from './engine.fixture.ts';
import { simulatedHost } from './simulated.fixture.ts';

/** A type with the traits of `service`, whose socket only the second level closes, and files that notify it. */
async function hostWithService() {
  const files = new Map<string, unknown>();
  const machine = { socket: 'open', isBroken: false, told: [] as Notified[] };
  const wantedOf = ({ spec, level, isInverse }) => (isInverse || level === 2 ? spec.socket : undefined);
  const host = await simulatedHost([
    defineProvider({
      kind: 'state',
      type: 'service',
      observe: async (resources) => resources.map(() => machine.socket),
      diff: (each, socket, notified) =>
        notified || (wantedOf(each) ?? socket) !== socket
          ? { action: 'run', diff: JSON.stringify(notified) }
          : undefined,
      async apply([{ resource: each, notified }]) {
        if (machine.isBroken) throw new Error('It broke.');
        machine.socket = wantedOf(each) ?? machine.socket;
        if (notified) machine.told.push(notified);
        return [{}];
      },
      inverse: async (_each, socket) => ({ socket }),
    }),
    defineProvider({
      kind: 'state',
      type: 'file',
      observe: async (resources) => resources.map(({ spec }) => files.get(spec.path)),
      diff: ({ spec }, is) => (is === spec.is ? undefined : { action: 'update', diff: '' }),
      apply: async (work) => work.map(({ resource: { spec } }) => files.set(spec.path, spec.is) && {}),
      lock: ({ spec }) => `path:${spec.path}`,
    }),
  ]);
  return { host, machine };
}

const edit = (path: string, is: string, target = 'service:ssh') =>
  resource('file', `edit of ${path}`, { path, is }, { notify: [target] });
const site = (a: string, b: string, level?: number) => [
  policy('ssh', [edit('/a', a), edit('/b', b), edit('/c', a, 'service:other'), resource('service', 'ssh')], { level }),
];

test('a service is told which files changed, in a plan and after a crash too, and only once', async () => {
  const { host, machine } = await hostWithService();
  await host.apply(site('1', '1', 2));
  expect(JSON.stringify(await host.engine.preview('default', site('2', '1', 2).map(fetched)))).toMatch(
    /"paths\\":\[\\"\/a\\"\]/,
  );

  machine.isBroken = true;
  await host.apply(site('2', '1', 2));
  await host.pass(5000);
  machine.isBroken = false;
  await host.crashAndRestart();
  await host.apply(site('2', '2', 2));

  expect(machine.told).toEqual([{ paths: ['/a', '/b'] }, { paths: ['/a'] }, { paths: ['/b'] }]);
});

test('at the first level it is only notified', async () => {
  const { host, machine } = await hostWithService();
  await host.apply(site('1', '1'));

  expect(machine.told).toEqual([true]);
});

test('a rollback undoes what a higher level alone changed', async () => {
  const { host, machine } = await hostWithService();
  const closed = (level?: number) => [policy('ssh', [resource('service', 'ssh', { socket: 'closed' })], { level })];
  const sockets = [];
  for (const [level, event] of [[], [2], [undefined, 'rollback']] as const) {
    await host.apply(closed(level), event);
    sockets.push(machine.socket);
  }

  expect(sockets).toEqual(['open', 'closed', 'open']);
});

test('a rollback does not bring back drift that was repaired at the higher level', async () => {
  const { host, machine } = await hostWithService();
  const open = (level?: number) => [policy('ssh', [resource('service', 'ssh', { socket: 'open' })], { level })];
  await host.apply(open());
  await host.apply(open(2));
  machine.socket = 'closed';
  await Promise.all([host.engine.checkNow(), host.pass(1000)]);
  expect(machine.socket).toBe('open');

  await host.apply(open(), 'rollback');

  expect(machine.socket).toBe('open');
});
