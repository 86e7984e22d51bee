import { osFacts } from '@trueup/agent/facts/os';
import { bodyOf, compileHost, hostOf, loaded } from '@trueup/language/compile/compiler.fixture';
import { describe, expect, test } from 'vitest';
import { trueupIn } from '../support/trueup-command.ts';
import { osReleases } from './example-host.fixture.ts';
import { contentsOf, exampleFolder } from './example-site.fixture.ts';

const secrets = {
  'tls-certificate': 'certificate',
  'tls-key': 'key',
  'cluster-key': 'key',
  'cluster-key-public': 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA cluster',
  tsig: 'a2V5',
};

describe.each([
  ['web-tier', ['web', 'balancer'], { debian: 'user www-data;', redhat: 'user nginx;' }],
  ['cluster', ['node', 'head'], { debian: 'package:nfs-common', redhat: 'package:nfs-utils' }],
  ['emergency-patch', ['web', 'mail', 'other'], { debian: 'package:libssl3', redhat: 'package:openssl-libs' }],
])('examples/%s', (example, roles, signs) => {
  test('is valid, with no warning', async () => {
    expect(await trueupIn().run('validate', exampleFolder(example))).toMatchObject({ code: 0, stderr: '' });
  });

  test.each(['debian', 'redhat'])('compiles for %s hosts', async (family) => {
    const hosts = roles.map((role, index) => {
      const facts = { os: osFacts(osReleases[family]), network: { ipv4: `10.20.0.${index + 1}` }, cpu: { count: 8 } };
      return hostOf(role, { labels: { role }, facts });
    });
    const compiler = await loaded(Object.fromEntries(await contentsOf(exampleFolder(example))), hosts);

    const compiled = (await Promise.all(roles.map((role) => compileHost(compiler, role, { secrets })))).flat();

    const bodies = compiled.filter(({ outcome }) => outcome !== 'absent').map(bodyOf);
    expect(JSON.stringify(bodies)).toContain(signs[family]);
  });
});

test.each([
  ['web-tier', 'balancer', 'web', 'server sound 10.20.0.2'],
  ['cluster', 'head', 'node', 'dns_record:10.20.0.2/PTR'],
])('in examples/%s, a host with no address keeps no other from being listed', async (example, reader, role, sign) => {
  const host = (name, role, network) =>
    hostOf(name, { labels: { role }, facts: { os: { family: 'debian' }, network } });
  const compiler = await loaded(Object.fromEntries(await contentsOf(exampleFolder(example))), [
    host('reader', reader, { ipv4: '10.20.0.1' }),
    host('sound', role, { ipv4: '10.20.0.2' }),
    host('unplugged', role, {}),
  ]);

  const compiled = await compileHost(compiler, 'reader', { secrets });

  expect(JSON.stringify(compiled.filter(({ outcome }) => outcome !== 'absent').map(bodyOf))).toContain(sign);
  expect((await compiler.outputs('s')).map(({ error }) => error)).toEqual([undefined]);
});
