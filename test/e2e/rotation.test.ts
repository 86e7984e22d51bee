import { copyFileSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { fingerprintsIn } from '@trueup/shared/protocol/fingerprint';
import { expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { startFleet } from '../support/fleet.ts';
import { file, siteOf } from '../support/sites.ts';
import { trueupIn } from '../support/trueup-command.ts';

const readJson = (...parts: string[]) => JSON.parse(readFileSync(path.join(...parts), 'utf8'));

test('keys and the CA rotate with no visit to a host, and wait for a host that is offline', async () => {
  const fleet = await startFleet({ hosts: ['web-1', 'web-2'], serverFlags: ['--heartbeat', '3s'] });
  const login = path.join(fleet.folder, 'login.json');
  copyFileSync(fleet.server.adminFile, login);
  const trueup = trueupIn({ env: { TRUEUP_CONFIG: login } });
  const identityOf = (name: string) => readJson(fleet.host(name).stateDir, 'identity.json');
  const behind = async () => (await fleet.api.call('GET /authority')).behind;
  const [oldCa, oldKey] = [fleet.config.ca, identityOf('web-1').key];

  await trueup.text('hosts', 'rekey', 'web-1');
  await expect.poll(() => fleet.events('type=host.rekeyed')).toMatchObject([{ host: 'web-1' }]);
  expect(identityOf('web-1').key).not.toEqual(oldKey);

  await fleet.host('web-2').stop();
  const { authorities } = await trueup.json('ca', 'publish');
  fleet.config.ca = readJson(login).ca;
  await expect.poll(behind).toEqual([{ name: 'web-2', connected: false }]);
  expect(await trueup.run('ca', 'switch')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('web-2 (offline)'),
  });
  fleet.host('web-2').start();
  await expect.poll(behind).toEqual([]);
  await fleet.api.call('POST /authority/switch');
  expect(await trueup.text('ca', 'retire')).toContain('No rotation is under way.');

  const onlyNew = [authorities[1].fingerprint];
  const held = () => [
    readJson(login),
    readJson(fleet.server.adminFile),
    ...['web-1', 'web-2'].map((name) => identityOf(name).trust),
  ];
  await expect.poll(() => held().map(({ ca }) => fingerprintsIn(ca))).toEqual([onlyNew, onlyNew, onlyNew, onlyNew]);
  await expect(exchange({ ...fleet.config, ca: oldCa }, '/healthz', { agent: false })).rejects.toThrow(/certificate/);
  await fleet.server.stop();
  await fleet.server.start();
  await fleet.join('web-3');
  await fleet.untilConnected();
  await fleet.apply(siteOf(file('/a', 'after')));
  expect(fleet.hosts().map((host) => host.read('/a'))).toEqual(['after', 'after', 'after']);
});
