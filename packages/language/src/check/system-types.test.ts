import { builtInTypes } from '@trueup/shared/resources/built-in';
import { expect, test } from 'vitest';
import { checkResource } from '../schema/check-resource.ts';

const problemsOf = (type, name, fields) => checkResource(builtInTypes.get(type), name, fields).problems ?? [];

function conflicts(...resources) {
  const claims = resources.flatMap(([type, name, spec]) => builtInTypes.get(type).claims(name, spec));
  const first = new Map(claims.toReversed().map(({ key, value }) => [key, value]));
  return claims.filter(({ key, value }) => first.get(key) !== value).map(({ key }) => key);
}

test.each([
  ['package', 'g++', { version: '4:12.2.0-3+b1~x' }],
  ['package', 'libc6:i386', { hold: 'yes' }],
  ['service', 'getty@tty1', { state: 'running' }],
  ['service', 'mnt-a\\x2db.mount', {}],
  ['user', 'app', { uid: '1000', groups: 'adm', password_hash: '!' }],
  ['sysctl', 'net.ipv4.conf.eth0/100.rp_filter', { value: 1 }],
  ['firewall', 'web', { ports: ['1000-65535/udp', 'https'], from: ['0.0.0.0/0', '2001:db8::/32'] }],
  ['apt_repository', 'flat', { uris: 'https://example.test/apt', suites: './', key: '/etc/apt/keyrings/a.gpg' }],
])('%s:%s is accepted', (type, name, fields) => {
  expect(problemsOf(type, name, fields)).toEqual([]);
});

test.each([
  ...['--purge', 'nginx-', 'ngin*', 'a b', '?installed', 'a=1', 'a/stable', 'a.deb', '@core'].map((name) => [
    'package',
    name,
    {},
  ]),
  ['package', 'a', { version: '1 b' }],
  ['package', 'a', { purge: true }],
  ...['--now', 'ssh*', '../a', 'a b'].map((name) => ['service', name, {}]),
  ['service', 'getty@', { state: 'running' }],
  ['service', 'a', { masked: true, enabled: true }],
  ...['-r', '1000', 'a:b', 'a\nb'].map((name) => ['user', name, {}]),
  ['user', 'root', { state: 'absent' }],
  ['user', 'a', { password_hash: 'hunter2' }],
  ['user', 'a', { password_hash: '$6$a\nroot:$6$b' }],
  ['user', 'a', { groups: ['a,sudo'] }],
  ...['../../etc/passwd', 'vm/../../x', 'vm', 'net.*.x'].map((name) => ['sysctl', name, { value: '1' }]),
  ['sysctl', 'vm.a', { value: '1\nvm.b = 2' }],
  ['mount', '/', { state: 'absent' }],
  ['mount', '/a', { device: '--all' }],
  ['mount', '/a', {}],
  ...['443', '0/tcp', '65536/tcp', '9-1/tcp', 'a"b'].map((ports) => ['firewall', 'a', { ports }]),
  ...['10.0.0', '10.0.0.256', '10.0.0.0/33', '1::2::3', 'example.test'].map((from) => ['firewall', 'a', { from }]),
  ['firewall', 'a', { ports: [], action: 'drop' }],
  ['firewall', 'a', {}],
  ['apt_repository', 'a', { uris: 'http://a\nTrusted: yes', suites: './' }],
  ['apt_repository', 'a', { uris: 'http://a', suites: 'stable' }],
  ['apt_repository', 'a', { uris: 'http://a', suites: './', key: 'https://a/key' }],
])('%s:%j is refused with %j', (type, name, fields) => {
  expect(problemsOf(type, name, fields)).not.toEqual([]);
});

test.each([
  [['user', 'a', { groups: ['x'], shell: '/bin/sh' }], ['user', 'a', { groups: ['y'], state: 'present' }], []],
  [['user', 'a', { groups: ['x'] }], ['user', 'a', { not_in_groups: ['x'] }], ['whether a is in the group x']],
  [['user', 'a', { gid: 5 }], ['user', 'a', { group: '6' }], ['"group" of the user a']],
  [['user', 'a', { uid: 5 }], ['user', 'b', { uid: 5 }], ['the uid 5']],
  [['package', 'a', {}], ['package', 'a', { version: '1' }], []],
  [['package', 'a', {}], ['package', 'a', { state: 'absent' }], ['"state" of the package a']],
  [['service', 'a', { enabled: true }], ['service', 'a', { state: 'running', reload: true }], []],
  [
    ['service', 'a', { state: 'stopped' }],
    ['service', 'a.service', { state: 'running' }],
    ['"state" of the unit a.service'],
  ],
  [
    ['service', 'a', { unit: 'x' }],
    ['file', '/etc/systemd/system/a.service', { content: 'y' }],
    ['the content of /etc/systemd/system/a.service'],
  ],
  [['sysctl', 'vm.a', { value: '1  2' }], ['sysctl', 'vm/a', { value: '1\t2' }], []],
  [['sysctl', 'vm.a', { value: '1' }], ['sysctl', 'vm/a', { value: '2' }], ['"value" of /proc/sys/vm/a']],
  [['mount', '/a', { device: 'x', options: 'ro,nodev' }], ['mount', '/a', { device: 'x', options: 'nodev,ro' }], []],
  [
    ['firewall', 'a', { ports: ['ssh'] }],
    ['firewall', 'b', { ports: ['ssh'], action: 'drop' }],
    ['traffic to ssh from anywhere'],
  ],
])('%j beside %j conflicts on %j', (one, other, expected) => {
  expect(conflicts(one, other)).toEqual(expected);
});
