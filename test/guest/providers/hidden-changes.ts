import { catalogSource, file, policy, resource } from '@trueup/agent/engine/engine.fixture';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { Operation } from '@trueup/shared/protocol/report';
import { afterAll, describe, expect, test } from 'vitest';
import type { GuestMachine } from '../driver/guest-machine.ts';
import { unitRunning } from './services.ts';

const patiently = { timeout: 300_000, interval: 1000 };
const dropIn = '/etc/systemd/system/shop-.service.d/limits.conf';

/** What a look at the changed thing alone doesn't show. */
export function hiddenChangeTests(machine: GuestMachine): void {
  const issue = catalogSource();
  const report = () => machine.call<{ policies: unknown[]; operations: Operation[] }>('report');
  const take = (resources: Resource[]) => machine.call('take', issue([policy('host', resources, { level: 2 })]));
  const jobs = async () =>
    (await report()).operations.filter(({ resource: id }) => id === 'service:shop-web').map(({ diff }) => diff);

  describe('with the engine', () => {
    afterAll(() => machine.call('stopEngine'));

    test('a drop-in and an EnvironmentFile restart a service that could reload, whoever reloads systemd', async () => {
      const unit = unitRunning('sleep infinity', 'ExecReload=true\nEnvironmentFile=/etc/shop.env');
      await machine.guest.write('/etc/systemd/system/shop-web.service', unit);
      await machine.shell('echo MODE=a >/etc/shop.env; systemctl start shop-web');
      const notify = ['service:shop-web'];
      const site = (limits: object, mode: string, conf: string) => [
        resource('file', dropIn, { ...limits }, { notify: [...notify, 'exec:reload'] }),
        resource('exec', 'reload', { command: 'systemctl daemon-reload', on_notify: true }),
        resource('line', 'mode', { path: '/etc/shop.env', match: '^MODE=', line: `MODE=${mode}` }, { notify }),
        file('/etc/shop.conf', conf, { notify }),
        resource('service', 'shop-web', { reload: true, settle: '0s' }),
      ];
      const process = () =>
        machine.shell(`cd /proc/$(systemctl show --value --property=MainPID shop-web)
          echo $(awk '/open files/ { print $4 }' limits) $(grep -z MODE environ | tr -d '\\0')`);
      const [limited, absent] = [{ content: '[Service]\nLimitNOFILE=777\n' }, { state: 'absent' }];
      const expected: string[] = [];

      for (const [resources, job, running] of [
        [site(limited, 'a', '1'), 'restart', '777 MODE=a'],
        [site(limited, 'a', '2'), 'reload', '777 MODE=a'],
        [site(limited, 'b', '2'), 'restart', '777 MODE=b'],
        [site(absent, 'b', '2'), 'restart', '1024 MODE=b'],
      ] as const) {
        await take([...resources]);
        expected.push(job);
        await expect.poll(jobs, patiently).toEqual(expected);
        expect(await process()).toBe(running);
      }
    });

    test('so does a unit file that a command has changed', async () => {
      await machine.shell("sed -i 's/^ExecReload/LimitNOFILE=555\\n&/' /etc/systemd/system/shop-web.service");
      const batch = { 'shop-web': { reload: true, settle: '0s' } };

      expect(await machine.enforce('service', batch, { level: 2, notified: true })).toMatchObject([
        { diff: 'restart' },
      ]);
      expect(machine.commands).toContain('systemctl --no-ask-password restart -- shop-web.service');
    });

    test('a file that a mount hides is made again, and watched there', async () => {
      const isRepaired = () =>
        expect.poll(async () => (await machine.guest.attempt('cat /srv/covered/note')).stdout, patiently).toBe('kept');
      await take([file('/srv/covered/note', 'kept')]);
      await isRepaired();

      for (const disturbance of ['mount -t tmpfs tmpfs /srv/covered', 'echo lost >/srv/covered/note']) {
        await machine.shell(disturbance);
        await isRepaired();
      }
    });
  });

  test('the firewall closes a machine that has neither /etc/protocols nor /etc/services', async () => {
    await machine.shell('rm /etc/protocols /etc/services');
    const rules = { mail: { ports: ['ssh', 'smtp'] }, rest: { action: 'drop' } };

    expect((await machine.enforce('firewall', rules)).map(({ action, error }) => error ?? action)).toEqual([
      'create',
      'create',
    ]);
    expect(await machine.shell('nft --numeric list table inet trueup')).toMatch(
      /\{ 22, 25 \} accept[\s\S]*\{ 1, 58 \} accept[\s\S]*drop/,
    );
  });
}
