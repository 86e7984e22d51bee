import { chmodSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { policy, resource } from '../../engine/engine.fixture.ts';
import { Declared } from '../../engine/plan/declared.ts';
import { StepIndex } from '../../engine/plan/step-index.ts';
import { rootedMachine } from '../rooted-machine.fixture.ts';
import { observeRelated } from './observe-related.ts';
import { diffService, inverseOfService } from './service-plan.ts';
import { startTriggers } from './start-triggers.ts';
import { definesUnit } from './unit-definition.ts';
import { parseUnits } from './unit-status.ts';

const unitWith = (id: string, shown = '') =>
  parseUnits(
    `Id=${id}\nLoadState=loaded\nActiveState=active\nUnitFileState=enabled\n${shown.replaceAll(' ', '\n')}`,
  )[0];

const down = 'ActiveState=inactive';
const idle = `${down} UnitFileState=disabled`;
const socket = (shown = '', more = {}) => ({
  unit: unitWith('ssh.socket', `Triggers=ssh.service ${shown}`),
  role: 'trigger',
  ...more,
});
const ssh = (shown: string, related, more = {}) => ({
  name: 'ssh.service',
  unit: unitWith('ssh.service', `TriggeredBy=ssh.socket ${shown}`),
  restartOwed: false,
  expected: false,
  related: related && [related],
  ...more,
});
const linesOf = (spec, found, notified = false) => diffService(spec, found, notified)?.diff.split('\n') ?? [];

const off = { state: 'stopped', enabled: false };
const socketOff = ['ssh.socket: enabled: true -> false', 'ssh.socket: state: active -> stopped'];
const socketOn = ['ssh.socket: enabled: false -> true', 'ssh.socket: state: inactive -> running'];
const stops = 'state: active -> stopped';
const starts = 'state: inactive -> running';
const named = 'can still be started by: ssh.socket';

test.each([
  ['off, and idle', off, ssh(idle, socket()), socketOff],
  ['off, at the first level', off, ssh(idle, undefined), []],
  ['stopped, at the first level', { state: 'stopped' }, ssh('', undefined), [stops, named]],
  ['stopped', { state: 'stopped' }, ssh('', socket()), [stops, socketOff[1]]],
  ['disabled', { enabled: false }, ssh(idle, socket()), [socketOff[0]]],
  ['off, with a rival', off, ssh(idle, socket('', { role: 'rival' })), socketOff],
  ['off, and the site wants the socket', off, ssh(idle, socket('', { declared: { state: 'running' } })), []],
  ['off, and the site may want the socket', off, ssh(idle, socket('', { declared: 'pending' })), []],
  [
    'off, and the site only disables the socket',
    off,
    ssh(idle, socket('', { declared: { enabled: false } })),
    [socketOff[1]],
  ],
  [
    'stopped beside a declared socket',
    { state: 'stopped' },
    ssh('', socket('', { declared: { enabled: true } })),
    [stops, named],
  ],
  ['running, and idle', { state: 'running' }, ssh(idle, socket()), [starts]],
  ['running again after a stop', { state: 'running' }, ssh(idle, socket(down)), [starts, socketOn[1]]],
  ['running, with a disabled socket', { state: 'running' }, ssh(idle, socket(idle)), [starts]],
  ['running without its socket', { state: 'running' }, ssh('', socket(down)), []],
  ['enabled', { enabled: true }, ssh('', socket(idle)), []],
  [
    'enabled through its socket',
    { enabled: true },
    ssh('UnitFileState=indirect', socket(idle, { enablesIt: true })),
    [socketOn[0]],
  ],
])('%s', (_title, spec, found, expected) => {
  expect(linesOf(spec, found)).toEqual(expected);
});

/** Its `systemctl` shows an active ssh.socket that two services require, notes each other verb, and fails to stop. */
function scriptedSystemd() {
  const { context, real, read } = rootedMachine({
    '/systemctl': `#!/bin/sh
      [ $1 = show ] || { shift; echo "$*" >>calls; [ $1 != stop ]; exit; }
      shift 3
      for unit; do
        printf 'Id=%s\\nActiveState=active\\n' $unit
        [ $unit != ssh.socket ] || printf 'Triggers=ssh.service\\nRequiredBy=ssh.service tunnel.service\\n'
        echo
      done`,
  });
  chmodSync(real('/systemctl'), 0o755);
  const run = (command) => context.run({ ...command, env: { PATH: `${context.root}:/bin` } });
  return { context: { ...context, run }, calls: () => read('/calls').trim().split('\n') };
}

test.each([
  ['only the service is declared', 'ssh', undefined, socketOff[1]],
  ['a unit that requires the socket is to run', 'tunnel', undefined, named],
  ['a blocked policy has the socket', 'ssh', 'ssh.socket', named],
])('a stop, where %s', async (_title, running, blocked, expected) => {
  const waiting = blocked ? [resource('service', blocked)] : [];
  const manifests = [policy('manifest', [], { manifest: { waiting, unrendered: [], dropped: [], reverts: [] } })];
  const site = new Declared(new StepIndex([]), { manifests, unconfirmed: [], find: () => 'It has no provider.' });
  const context = {
    ...scriptedSystemd().context,
    declared: () => [resource('service', running, { state: 'running' })],
    blocked: (type: string) => site.blockedOfType(type),
  };
  const spec = { state: 'stopped' } as const;
  const [[related]] = await observeRelated([{ spec, unit: ssh('', undefined).unit }], context);

  expect(linesOf(spec, ssh('', related))).toEqual([stops, expected]);
});

test('a socket and its service are started again even if stopping them fails halfway', async () => {
  const { context, calls } = scriptedSystemd();

  await expect(startTriggers(['ssh.socket'], context)).rejects.toThrow(/Starting ssh.socket/);

  expect(calls().slice(-2)).toEqual(['start -- ssh.socket', 'start -- ssh.service tunnel.service']);
});

describe('a revert', () => {
  const asRevert = { isRevert: true };

  test('brings the socket back', () => {
    const inverse = inverseOfService(off, ssh(idle, socket()));

    expect(linesOf(inverse, ssh(idle, socket(idle), asRevert))).toEqual(socketOn);
  });

  test.each([
    ['this level', inverseOfService({ state: 'running', enabled: true }, ssh(idle, socket()))],
    ['the first level', off],
  ])('that was recorded at %s makes the service idle again, and leaves its socket', (_title, inverse) => {
    expect(linesOf(inverse, ssh('', socket(), asRevert))).toEqual(['enabled: true -> false', stops, named]);
  });

  test('names the restart that a socket needs to start beside its service', () => {
    const inverse = { related: { 'ssh.socket': { state: 'running' } } };

    expect(linesOf(inverse, ssh('', socket(down), asRevert))).toEqual([socketOn[1], 'restart, with its socket']);
  });
});

const generated = { isGenerated: true };
const restarts = 'ssh.socket: restart';
const changed = (path: string) => ({ paths: ['/etc/other', path] });

test.each([
  ['a plain socket', {}, ssh('', socket()), true, ['restart']],
  ['a generated socket', {}, ssh('', socket('', generated)), true, ['restart', restarts]],
  ['a generated socket, while idle', {}, ssh(idle, socket('', generated)), true, [restarts]],
  ['a generated socket that has failed', {}, ssh(idle, socket('ActiveState=failed', generated)), true, [restarts]],
  ['a generated socket that is stopped', {}, ssh('', socket(down, generated)), true, ['restart']],
  [
    'a generated socket, and reload',
    { reload: true },
    ssh('', socket('', generated)),
    true,
    ['reload', restarts, 'restart, with its socket'],
  ],
  ["the socket's drop-in", {}, ssh(idle, socket()), changed('/etc/systemd/system/ssh.socket.d/a.conf'), [restarts]],
  ['its configuration', { reload: true }, ssh('', socket()), changed('/etc/ssh/sshd_config'), ['reload']],
  [
    'its drop-in',
    { reload: true },
    ssh('', socket()),
    changed('/etc/systemd/system/ssh.service.d/a.conf'),
    ['restart'],
  ],
  ['a drop-in that a command wrote', { reload: true }, ssh('', socket(), { isOutdated: true }), true, ['restart']],
])('notified, with %s', (_title, spec, found, notified, expected) => {
  expect(linesOf(spec, found, notified)).toEqual(expected);
});

test('the files that define a unit', () => {
  const [unit] = parseUnits(
    [
      'Id=shop-web@a.service',
      'Names=shop-web@a.service front@a.service',
      'FragmentPath=/lib/systemd/system/shop-web@.service',
      'EnvironmentFiles=/etc/default/the shop (ignore_errors=yes)',
      'EnvironmentFiles=/etc/shop/*.env (ignore_errors=no)',
    ].join('\n'),
  );
  const inEtc = (entries: string) => entries.split(' ').map((entry) => `/etc/systemd/system/${entry}`);
  const defining = [
    ...inEtc('shop-web@a.service shop-web@.service shop-web@a.service.d shop-web@a.service.d/x.conf'),
    ...inEtc('shop-web@.service.d/x.conf shop-.service.d/x.conf service.d/x.conf front@.service.d/x.conf'),
    ...['/usr/lib/systemd/system/shop-web@.service', '/etc/default/the shop', '/etc/shop/db.env'],
  ];
  const others = [
    ...inEtc('shop-web@b.service.d/x.conf shop.service.d/x.conf shop-web@.service.d/notes socket.d/x.conf'),
    ...['/etc/shop/shop.conf', '/srv/shop-web@.service.d/x.conf'],
  ];

  expect([...defining, ...others].filter((path) => definesUnit(path, unit))).toEqual(defining);
});
