import type { JsonObject } from '@trueup/shared/json';
import { beforeAll, describe, expect, test } from 'vitest';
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

    test('a start names the units that it stops, also those with an escaped name', async () => {
      const units = {
        'old-clock': sleeper,
        'on\\x2dclock': `[Unit]\nRequires=old-clock.service\n${sleeper}`,
        'new-clock': `[Unit]\nConflicts=old-clock.service\n${sleeper}`,
      };
      for (const [name, text] of Object.entries(units)) {
        await machine.shell(`printf %s '${text}' >'/etc/systemd/system/${name}.service'`);
      }
      await machine.shell("systemctl start 'on\\x2dclock'");

      const [{ diff }] = await machine.enforce('service', { 'new-clock': { state: 'running', settle } });

      expect(diff).toBe('state: inactive -> running\nalso stops: old-clock.service, on\\x2dclock.service');
      expect(await machine.shell("systemctl is-active 'on\\x2dclock' || true")).toBe('inactive');
    });

    describe('aliases', () => {
      const folder = '/etc/systemd/system';
      const show = (property: string, units: string) =>
        machine.shell(`systemctl show --value --property=${property} ${units} | xargs`);

      /** Gives the outcome, once a second run has found nothing to change. */
      async function converge(name: string, spec: JsonObject | undefined = {}) {
        const [outcome] = await machine.enforce('service', { [name]: spec });
        expect(outcome.error).toBeUndefined();
        expect(await machine.preview('service', { [name]: spec })).toEqual([{}]);
        return outcome;
      }

      beforeAll(async () => {
        await machine.guest.write('/usr/lib/systemd/system/real.service', `${sleeper}Alias=nick.service\n`);
        await machine.guest.write(`${folder}/fan.service`, `[Unit]\nRequires=real.service\n${sleeper}`);
        await machine.shell('systemctl enable --quiet real; systemctl start fan');
      });

      test('masking ctrl-alt-del.target leaves reboot.target alone', async () => {
        const { diff, inverse } = await converge('ctrl-alt-del.target', { masked: true });
        expect(diff).toBe('masked: false -> true');
        expect(await show('LoadState', 'ctrl-alt-del.target reboot.target')).toBe('masked loaded');

        // The revert takes away only the mask that was set.
        await machine.shell(`ln -s /dev/null ${folder}/reboot.target`);
        await converge('ctrl-alt-del.target', inverse);
        expect(await machine.shell(`ls ${folder} | grep -e ctrl -e reboot`)).toBe('reboot.target');
      });

      test('an alias of a masked unit counts as masked, and unmasking it names that unit', async () => {
        expect(await machine.enforce('service', { 'ctrl-alt-del.target': { masked: true } })).toEqual([{}]);

        const { diff } = await converge('ctrl-alt-del.target', { masked: false });

        expect(diff).toBe('reboot.target: masked: true -> false');
      });

      test('a change through an alias names the real unit and its dependents, and is reverted without the alias', async () => {
        const { diff, removes, inverse } = await converge('nick', { state: 'stopped', enabled: false });
        expect(removes).toEqual([`${folder}/nick.service`]);
        expect(diff?.split('\n')).toEqual([
          'real.service: enabled: true -> false',
          'real.service: state: active -> stopped',
          `removes the links: ${folder}/multi-user.target.wants/real.service, ${folder}/nick.service`,
          'also stops: fan.service',
        ]);

        await converge('nick', { ...inverse, settle });

        expect(await show('ActiveState,UnitFileState', 'nick')).toBe('active enabled');
      });

      test.each([
        ['a mask', { masked: true }],
        ['a file', { unit: sleeper, state: 'running', settle }],
      ])('%s in place of an alias, and its revert, leave the real unit running', async (_title, spec) => {
        const before = await show('Id,InvocationID', 'nick');

        const { removes, inverse } = await converge('nick', spec);
        expect(removes).toEqual([`${folder}/nick.service`]);
        expect(await show('Id', 'nick')).toBe('nick.service');
        await converge('nick', inverse);

        expect(await show('Id,InvocationID', 'nick')).toBe(before);
      });

      test("a template's new file leaves its instances enabled", async () => {
        const unit = `${sleeper}DefaultInstance=one\n`;
        await machine.guest.write(`${folder}/pool@.service`, unit);
        await machine.shell('systemctl enable --quiet --no-reload pool@one pool@two');

        await converge('pool@', { enabled: true, unit: `${unit}WantedBy=graphical.target\n` });

        expect(await machine.shell(`cd ${folder}; echo */pool@*`)).toBe(
          'graphical.target.wants/pool@one.service multi-user.target.wants/pool@one.service multi-user.target.wants/pool@two.service',
        );
      });
    });
  });
}
