// Here a script stands in for systemd-notify. The guest's suites have the real one, and systemd.
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../../../test/support/temporary-folder.ts';
import { type Clock, systemClock } from './clock.ts';
import { silentLog } from './log.ts';
import { systemdNotifier } from './systemd-notifier.ts';

function inUnit(settings: (folder: string) => NodeJS.ProcessEnv, afterSending = '') {
  const folder = temporaryFolder();
  writeFileSync(`${folder}/sent`, '');
  writeFileSync(`${folder}/systemd-notify`, `#!/bin/sh\ncd ${folder}; echo "$1" >>sent\n${afterSending}`, {
    mode: 0o755,
  });
  let timers = 0;
  const clock: Clock = {
    ...systemClock,
    after: (ms, callback) =>
      systemClock.after(ms / 100, () => {
        timers++;
        callback();
      }),
  };
  const env = { NOTIFY_SOCKET: `${folder}/socket`, PATH: `${folder}:${process.env.PATH}`, ...settings(folder) };
  const systemd = systemdNotifier(clock, silentLog, env);
  onTestFinished(() => systemd.close());
  return { systemd, env, timers: () => timers, sent: () => readFileSync(`${folder}/sent`, 'utf8').trim().split('\n') };
}

test('a service that stops at once has still said that it was ready, and its children can say nothing', async () => {
  const { systemd, env, sent } = inUnit(() => ({}));
  expect(env).not.toHaveProperty('NOTIFY_SOCKET');
  systemd.ready();
  await systemd.stopping();
  expect(sent()).toEqual(['READY=1', 'STOPPING=1']);
});

test('READY is repeated until systemd has taken it', async () => {
  const third = '[ "$(wc -l <sent)" != 3 ] || touch started';
  const { systemd, timers, sent } = inUnit((folder) => ({ TRUEUP_STARTED_FILE: `${folder}/started` }), third);
  systemd.ready();
  await expect.poll(timers).toBe(3);
  await systemd.stopping();
  expect(sent()).toEqual(['READY=1', 'READY=1', 'READY=1', 'STOPPING=1']);
});

test('the watchdog is fed', async () => {
  const { systemd, sent } = inUnit(() => ({ WATCHDOG_USEC: '15000000' }));
  systemd.ready();
  await expect.poll(() => sent().filter((state) => state === 'WATCHDOG=1').length).toBeGreaterThan(1);
});

test('a unit of another type is told nothing', async () => {
  const { systemd, sent } = inUnit(() => ({ NOTIFY_SOCKET: undefined }));
  systemd.ready();
  await systemd.stopping();
  expect(sent()).toEqual(['']);
});
