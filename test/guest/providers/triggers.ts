import type { JsonObject } from '@trueup/shared/json';
import { beforeAll, describe, expect, test } from 'vitest';
import type { GuestMachine } from '../driver/guest-machine.ts';
import { unitRunning } from './services.ts';

const folder = '/etc/systemd/system';
const settle = '0s';
const portFile = '/etc/ssh/sshd_config.d/port.conf';

/** Ubuntu's generator is a program of its own. This one does the same for one `Port`. */
const generator = `#!/bin/sh
read -r _ port <${portFile} || exit 0
mkdir -p "$1/ssh.socket.d"
printf '[Socket]\\nListenStream=\\nListenStream=%s\\n' "$port" >"$1/ssh.socket.d/addresses.conf"
`;

export function triggerTests(machine: GuestMachine): void {
  const active = (units: string) => machine.shell(`systemctl is-active ${units} | xargs`);
  const enabled = (units: string) => machine.shell(`systemctl is-enabled ${units} | xargs`);
  const ports = () => machine.shell("ss -Hltn | grep -oE ':(22|2222) ' | sort -u | xargs");
  const greeting = (port: number) => machine.shell(`head -c 7 </dev/tcp/127.0.0.1/${port}`);

  /** Gives the outcome, once a second run has found nothing to change. */
  async function converge(name: string, spec: JsonObject = {}, options = {}) {
    const batch = { [name]: { ...spec, settle } };
    const [outcome] = await machine.enforce('service', batch, { level: 2, ...options });
    expect(outcome.error).toBeUndefined();
    return { ...outcome, lines: outcome.diff?.split('\n') };
  }
  const revert = (name: string, spec?: JsonObject) => converge(name, spec, { isInverse: true });

  // The connection of the tests is a process of its own, which outlives both units.
  describe('ssh behind its socket', () => {
    test('a declared socket starts beside its running service, which restarts for that', async () => {
      const { lines } = await converge('ssh.socket', { state: 'running', enabled: true });

      expect(lines).toEqual(['enabled: false -> true', 'state: inactive -> running', 'also restarts: ssh.service']);
      expect([await active('ssh.socket ssh'), await greeting(22)]).toEqual(['active active', 'SSH-2.0']);
    });

    test('the first level leaves the socket, and names it', async () => {
      // From here on the units are as on Ubuntu 24.04.
      const settings = '[Unit]\nBefore=ssh.service\n[Install]\nRequiredBy=ssh.service\n';
      await machine.guest.write(`${folder}/ssh.socket.d/ubuntu.conf`, settings);
      await machine.guest.write('/usr/lib/systemd/system-generators/sshd-socket-generator', generator, '755');
      await machine.shell('systemctl enable --quiet --no-reload ssh.socket');

      const { lines } = await converge('ssh', { state: 'stopped', enabled: false }, { level: 1 });

      expect(lines).toContain('can still be started by: ssh.socket');
      expect([await active('ssh.socket ssh'), await ports()]).toEqual(['active inactive', ':22']);
    });

    test('the second level closes the port, and its revert opens it', async () => {
      const { lines, inverse, removes } = await converge('ssh', { state: 'stopped', enabled: false });
      expect([lines, removes]).toEqual([
        [
          'ssh.socket: enabled: true -> false',
          'ssh.socket: state: active -> stopped',
          `removes the links: ${folder}/sockets.target.wants/ssh.socket, ${folder}/ssh.service.requires/ssh.socket`,
        ],
        undefined,
      ]);
      expect([await enabled('ssh.socket'), await ports()]).toEqual(['disabled', '']);

      await revert('ssh', inverse);

      expect([await enabled('ssh.socket ssh'), await active('ssh.socket ssh')]).toEqual([
        'enabled disabled',
        'active inactive',
      ]);
    });

    test('the revert of "running" and "enabled" leaves the socket listening', async () => {
      const { inverse } = await converge('ssh', { state: 'running', enabled: true });

      await revert('ssh', inverse);

      expect([await enabled('ssh.socket ssh'), await active('ssh.socket ssh')]).toEqual([
        'enabled disabled',
        'active inactive',
      ]);
    });

    test('a new Port reaches the socket of an idle service', async () => {
      await machine.guest.write(portFile, 'Port 2222\n');

      const { lines } = await converge('ssh', {}, { notified: true });

      expect([lines, await ports(), await greeting(2222)]).toEqual([['ssh.socket: restart'], ':2222', 'SSH-2.0']);
    });

    test('with "reload", a bad configuration fails and leaves sshd answering', async () => {
      await machine.guest.write(portFile, 'Port 2222\nNoSuchSetting yes\n');
      const before = await machine.shell('systemctl show --property=MainPID ssh');

      const [{ error }] = await machine.enforce('service', { ssh: { reload: true } }, { level: 2, notified: true });

      expect(error).toMatch(/NoSuchSetting/);
      expect([await machine.shell('systemctl show --property=MainPID ssh'), await ports()]).toEqual([before, ':2222']);
    });

    test('a Port that goes is closed, although something else has run the generator since', async () => {
      await machine.shell(`rm ${portFile}; systemctl daemon-reload`);

      const { lines } = await converge('ssh', {}, { notified: true });

      expect([lines, await ports(), await greeting(22)]).toEqual([
        ['restart', 'ssh.socket: restart'],
        ':22',
        'SSH-2.0',
      ]);
    });
  });

  describe('other triggers, and each way to be enabled', () => {
    const sleeper = '[Service]\nExecStart=sleep infinity\n';

    beforeAll(async () => {
      const files = {
        [`${folder}/job.service`]: `${sleeper}[Install]\nAlso=%N.timer job.path\n`,
        [`${folder}/job.timer`]: '[Timer]\nOnActiveSec=1d\n[Install]\nWantedBy=timers.target\n',
        [`${folder}/job.path`]: '[Path]\nPathExists=/run/job-due\n[Install]\nWantedBy=paths.target\n',
        [`${folder}/known.service`]: unitRunning('sleep infinity'),
        '/opt/outside.service': unitRunning('sleep infinity'),
        '/etc/init.d/legacy':
          '#!/bin/sh\n### BEGIN INIT INFO\n# Provides: legacy\n# Default-Start: 2 3 4 5\n# Default-Stop: 0 1 6\n### END INIT INFO\n',
        // The guest lacks systemd's generator for init scripts.
        '/usr/lib/systemd/system-generators/legacy': `#!/bin/sh\nprintf '[Unit]\\nSourcePath=/etc/init.d/legacy\\n[Service]\\nExecStart=/etc/init.d/legacy start\\n' >"$3/legacy.service"\n`,
      };
      for (const [path, text] of Object.entries(files))
        await machine.guest.write(path, text, text.startsWith('#!') ? '755' : '644');
      await machine.shell(`ln -s known.service ${folder}/nickname.service; ln -s /opt/outside.service ${folder}/
        update-rc.d legacy defaults-disabled; systemctl daemon-reload; systemd-run --quiet --unit=passing sleep infinity`);
    });

    test('an indirect unit is enabled through its Also= units, or by its own rules', async () => {
      const batch = { job: { enabled: true }, known: { enabled: true } };
      expect(await enabled('job known')).toBe('indirect indirect');
      expect(await machine.preview('service', batch)).toEqual([{}, {}]);

      expect(await machine.enforce('service', batch, { level: 2 })).toEqual([
        {
          action: 'update',
          diff: 'job.timer: enabled: false -> true\njob.path: enabled: false -> true',
          inverse: { related: { 'job.timer': { enabled: false }, 'job.path': { enabled: false } } },
        },
        { action: 'update', diff: 'enabled: false -> true', inverse: { enabled: false } },
      ]);
      expect(await enabled('job.timer job.path known')).toBe('enabled enabled enabled');
    });

    test('a timer and a path unit start and stop with their service', async () => {
      await converge('job', { state: 'running' });
      expect(await active('job job.timer job.path')).toBe('active active active');

      await converge('job', { state: 'stopped', enabled: false });

      expect(await active('job job.timer job.path')).toBe('inactive inactive inactive');
      expect(await enabled('job.timer job.path')).toBe('disabled disabled');
    });

    test('a mask until the next boot is taken away with no option that systemd 239 refuses', async () => {
      await machine.shell('systemctl mask --quiet --runtime cron');
      await converge('cron', { masked: false });

      expect(machine.commands.join()).not.toContain('--runtime');
      expect(await machine.shell('ls /run/systemd/system')).not.toContain('cron');
    });

    test('a linked unit and an init script are enabled and disabled, and a transient unit is refused', async () => {
      const all = (value: boolean) => ({
        outside: { enabled: value },
        legacy: { enabled: value },
        passing: { enabled: value },
      });
      const errors = async (value: boolean) =>
        (await machine.enforce('service', all(value), { level: 2 })).map(({ error }) => error);

      expect(await errors(true)).toEqual([undefined, undefined, expect.stringMatching(/transient/)]);
      expect([await enabled('outside'), await enabled('legacy')]).toEqual(['enabled', 'enabled']);
      expect(await errors(false)).toEqual([undefined, undefined, undefined]);
      expect([await enabled('outside'), await enabled('legacy')]).toEqual(['linked', 'disabled']);
    });
  });
}
