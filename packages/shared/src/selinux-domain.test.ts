import { expect, test } from 'vitest';
import { inOwnDomain } from './selinux-domain.ts';

const service = 'system_u:system_r:initrc_t:s0';

test.each([
  [`${service}\0`, '/usr/sbin/nft', ['/usr/bin/runcon', service]],
  [`${service}\0`, 'useradd', []],
  ['system_u:system_r:unconfined_service_t:s0\0', 'nft', []],
  ['unconfined\n', 'systemd-notify', []],
])('from %j, %s starts after %j', (context, program, prefix) => {
  expect(inOwnDomain([program, '--help'], () => context)).toEqual([...prefix, program, '--help']);
});
