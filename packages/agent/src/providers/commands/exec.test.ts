import { expect, test } from 'vitest';
import { rootedMachine } from '../rooted-machine.fixture.ts';
import { execProvider } from './exec.ts';

const command = 'echo command >> log';
const guard = (name: string, status: number) => `echo ${name} >> log; exit ${status}`;

test.each([
  [{ creates: '/missing', command: `${command}; touch missing` }, false, 'command'],
  [{ creates: '/log', unless: guard('unless', 1) }, true, ''],
  [{ unless: guard('unless', 0) }, false, 'unless'],
  [{ unless: ['no-such-program'] }, false, 'command'],
  [{ only_if: guard('only_if', 1), unless: guard('unless', 1) }, false, 'only_if'],
  [{ only_if: guard('only_if', 0), unless: guard('unless', 1) }, false, 'only_if unless command'],
  [{ on_notify: true, only_if: guard('only_if', 0) }, false, ''],
  [{ on_notify: true, only_if: guard('only_if', 0) }, true, 'only_if command'],
  [{ on_notify: true, only_if: guard('only_if', 1) }, true, 'only_if'],
])('%o, notified: %s, runs "%s"', async (spec, notified, ran) => {
  const machine = rootedMachine({ '/log': '' });
  const outcome = await machine.enforce('exec', 'x', { command, ...spec }, notified);
  expect([outcome.error, outcome.action]).toEqual([undefined, ran.endsWith('command') ? 'run' : undefined]);
  expect(machine.read('/log').trim().replaceAll('\n', ' ')).toBe(ran);
});

test('only a command with no guard and no on_notify runs once, and only a guard command is site code', () => {
  const resource = (spec: object) => ({
    id: 'exec:x',
    type: 'exec',
    name: 'x',
    spec: { command: ['a', 'b c'], ...spec },
  });
  expect(execProvider.once?.(resource({ idempotent: true }))).toEqual({ text: "a 'b c'", idempotent: true });
  const guarded = [{ creates: '/x' }, { on_notify: true }, { unless: 'x' }, { only_if: 'x' }].map(resource);
  expect(guarded.map((each) => execProvider.once?.(each))).toEqual([undefined, undefined, undefined, undefined]);
  expect(guarded.map((each) => execProvider.runsSiteCode?.(each))).toEqual([false, false, true, true]);
});

test('the folder lies under the root, guards share it and the environment, and output is remembered', async () => {
  const machine = rootedMachine({ '/srv/here': '' });
  const spec = { cwd: '/srv', env: { A: 'a $b' }, only_if: 'test -e here -a "$A"', remember: 'place' };
  const { remember } = await machine.enforce('exec', 'x', { ...spec, command: 'echo "$A $PWD"; echo noise >&2' });
  expect(remember).toEqual({ key: 'place', value: `a $b ${machine.root}/srv` });
});

test.each([
  [{ command: 'echo out; echo err >&2; exit 2' }, /^The command exited with status 2:\nout\nerr$/],
  [{ command: 'kill -9 $$' }, /was ended by SIGKILL/],
  [{ command: 'sleep 300', timeout: '100ms' }, /passed its timeout/],
  [{ command, unless: 'sleep 300', timeout: '100ms' }, /^The "unless" command passed its timeout/],
  [{ command: 'true', creates: '/x' }, /did not make \/x/],
  [{ command, cwd: '/missing' }, /working folder \/missing/],
  [{ command, user: 'nobody-at-all', unless: 'false' }, /no user "nobody-at-all"/],
  [{ command: 'seq 1000000; false' }, /^The command exited with status 1:\n1\n2\n.{1,7500}\n1000000$/s],
])('%o fails', async (spec, error) => {
  const machine = rootedMachine();
  expect((await machine.enforce('exec', 'x', spec)).error).toMatch(error);
  expect(machine.list('/')).toEqual([]);
});

test('a preview on a fresh host is a plan, and runs nothing', async () => {
  const machine = rootedMachine({}, { planned: (thing) => ['path:/srv/app', 'user:app'].includes(thing) });
  for (const spec of [{ cwd: '/srv/app' }, { user: 'app' }]) {
    expect(await machine.preview('exec', 'x', { command, unless: guard('unless', 0), ...spec })).toEqual({
      action: 'run',
      diff: `$ ${command}`,
    });
  }
  expect(machine.list('/')).toEqual([]);
});
