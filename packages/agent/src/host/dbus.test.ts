import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../../../../test/support/requirements.ts';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { callMethod } from './dbus.ts';

const bus = 'org.freedesktop.DBus';
const callOf = (member: string, argument?: string) => ({
  ...{ destination: bus, path: '/org/freedesktop/DBus', iface: bus },
  ...{ member, argument },
});

describeWith(['dbus-daemon'], 'a D-Bus call', () => {
  test("gives a real bus's values and errors", async () => {
    const socket = `${temporaryFolder()}/bus`;
    const daemon = spawn('dbus-daemon', ['--session', '--nofork', '--print-address', `--address=unix:path=${socket}`]);
    onTestFinished(() => void daemon.kill());
    await once(daemon.stdout, 'data');
    const ask = (member: string, argument?: string) =>
      callMethod(socket, callOf(member, argument), { timeoutMs: 60_000 });

    expect(await ask('ListNames')).toEqual([[bus, ':1.0']]);
    expect(await ask('NameHasOwner', bus)).toEqual([true]);
    expect(await ask('NameHasOwner', 'test.nobody')).toEqual([false]);
    expect(await ask('GetConnectionUnixProcessID', bus)).toEqual([daemon.pid]);
    await expect(ask('GetNameOwner', 'test.nobody')).rejects.toThrow(/owner of name 'test.nobody'/);
  });
});

test('a call to a bus that stays silent ends at its deadline, or when it is stopped', async () => {
  const socket = `${temporaryFolder()}/bus`;
  const server = createServer((client) => client.resume().on('error', () => {}));
  await once(server.listen(socket), 'listening');
  onTestFinished(() => void server.close());

  await expect(callMethod(socket, callOf('ListNames'), { timeoutMs: 20 })).rejects.toThrow('did not answer in time');
  const signal = AbortSignal.timeout(20);
  await expect(callMethod(socket, callOf('ListNames'), { timeoutMs: 600_000, signal })).rejects.toThrow('was stopped');
});
