import { describe, expect, test } from 'vitest';
import { testContract } from '../../contract/contract-suite.ts';
import type { GuestMachine } from '../driver/guest-machine.ts';

export const unitRunning = (command: string, more = '') =>
  `[Service]\nExecStart=${command}\n${more}\n[Install]\nWantedBy=multi-user.target\n`;

const sleeper = unitRunning('sleep infinity');
const settle = '0s';

export function serviceTests(machine: GuestMachine): void {
  const verbs = () => machine.commands.flatMap((each) => /^systemctl --no-ask-password (\S+)/.exec(each)?.[1] ?? []);

  describe('services', () => {
    testContract(() => machine, {
      service: {
        type: 'service',
        name: 'sleeper',
        spec: { state: 'running', enabled: true, unit: sleeper, settle },
        inspect: 'systemctl is-active sleeper || true; find /etc/systemd/system -name sleeper.service | sort',
        expected: /^active\n.*wants\/sleeper.service\n\/etc\/systemd\/system\/sleeper.service$/,
        drift: 'systemctl stop sleeper; rm /etc/systemd/system/*.wants/sleeper.service',
        absent: { spec: { state: 'absent' }, expected: 'inactive' },
        bad: { name: 'nothing', spec: { state: 'running' }, error: /There is no unit nothing.service/ },
        reverts: true,
      },
    });

    test('static, aliased and template units need no change, and 50 units take two processes', async () => {
      const instances = Array.from({ length: 45 }, (_, index) => [`getty@idle${index}`, { state: 'stopped' }]);
      const outcomes = await machine.enforce('service', {
        'systemd-journald': { enabled: true, state: 'running' },
        sshd: { enabled: true, state: 'running' },
        'getty@.service': { enabled: true },
        'serial-getty@': { enabled: true },
        'never-installed': { enabled: false, state: 'stopped' },
        ...Object.fromEntries(instances),
      });

      expect(outcomes).toEqual(Array(50).fill({}));
      expect(machine.commands).toHaveLength(2);
    });

    test('an instance is enabled once, and a masked unit is a clear failure until it is unmasked', async () => {
      const worker = { 'worker@': { unit: unitRunning('sleep infinity'), enabled: true } };
      await machine.enforce('service', { ...worker, 'worker@a': { masked: true } });
      const [masked] = await machine.enforce('service', { 'worker@a': { enabled: true } });
      expect(masked.error).toBe('The unit is masked. Set "masked: false" to unmask it.');

      const batch = { ...worker, 'worker@a': { enabled: true, masked: false, state: 'running', settle } };
      const [, unmasked] = await machine.enforce('service', batch);

      expect(unmasked).toMatchObject({ action: 'update', inverse: { masked: true, enabled: false, state: 'stopped' } });
      expect(await machine.shell('systemctl is-enabled worker@a; systemctl is-active worker@a')).toBe(
        'enabled\nactive',
      );
      expect(await machine.enforce('service', batch)).toEqual([{}, {}]);
    });

    test('a notification starts a stopped service once, and restarts or reloads a running one', async () => {
      const unit = (word: string) =>
        unitRunning(
          `sh -c 'echo ${word} >>/run/notes; exec sleep infinity'`,
          "ExecReload=sh -c 'echo reload >>/run/notes'",
        );
      const notes = () => machine.shell('cat /run/notes');
      const notify = (spec: object) => machine.enforce('service', { noted: { settle, ...spec } }, { notified: true });

      await notify({ state: 'running', unit: unit('first') });
      await expect.poll(notes).toBe('first');

      await notify({ reload: true });
      await machine.guest.write('/etc/systemd/system/noted.service', unit('second'));
      await notify({});
      expect(verbs()).toEqual(['daemon-reload', 'restart']);
      await expect.poll(notes).toBe('first\nreload\nsecond');

      await machine.enforce('service', { noted: { unit: unit('third'), reload: true, settle } });
      await expect.poll(notes).toBe('first\nreload\nsecond\nthird');

      await machine.shell('systemctl stop noted');
      expect(await notify({})).toEqual([{}]);
    });

    test('a service that dies a second after its start fails, with its journal lines', async () => {
      const dying = "sh -c 'echo the port is taken; sleep 1; exit 3'";
      const outcomes = await machine.enforce('service', {
        dying: { state: 'running', unit: unitRunning(dying), settle: '2m' },
        looping: { state: 'running', unit: unitRunning(dying, 'Restart=always'), settle: '2m' },
        refusing: {
          state: 'running',
          unit: unitRunning('sleep infinity', "ExecStartPre=sh -c 'echo bad line 7; exit 1'"),
        },
        sound: { state: 'running', unit: sleeper, settle },
      });
      await machine.shell('systemctl stop looping');

      expect(outcomes.map(({ error }) => error)).toEqual([
        expect.stringMatching(/did not stay up[\s\S]*the port is taken/),
        expect.stringMatching(/the port is taken/),
        expect.stringMatching(/^Job for refusing.service failed[\s\S]*bad line 7/),
        undefined,
      ]);
    });

    test('a preview accepts a unit that a package will bring', async () => {
      const batch = { nginx: { state: 'running', enabled: true } };

      expect(await machine.preview('service', batch, { planned: ['side-effects'] })).toMatchObject([
        { action: 'create' },
      ]);
    });

    test("the agent's own unit is restarted once, also if the same operation runs again", async () => {
      await machine.enforceInUnit('itself', 'service', { itself: {} }, { notified: true, operation: 'one' });

      await machine.shell('until [ $(wc -l </run/itself.log) = 2 ]; do sleep 1; done; systemctl stop itself');

      const runs = (await machine.shell('cat /run/itself.log')).split('\n').map((line) => JSON.parse(line).result);
      expect(runs.map(({ outcomes }) => outcomes[0].error)).toEqual([undefined, undefined]);
      expect(runs.map(({ commands }) => /restart/.test(commands.join()))).toEqual([true, false]);
    });
  });
}
