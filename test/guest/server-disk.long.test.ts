// A server whose disk really fills up, and then really turns read-only.
import path from 'node:path';
import { limits } from '@trueup/shared/limits';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Guest, guestNeeds, guestNode, guestStartMs, startGuest } from '../support/guest.ts';
import { type Operator, operatorOf } from '../support/operator.ts';
import { describeWith } from '../support/requirements.ts';
import { expectRecovery, expectStoreFault, expectWholeBackup, readiness } from '../support/server-faults.ts';
import { file, siteOf } from '../support/sites.ts';

const project = path.resolve(import.meta.dirname, '../..');
const slowly = { timeout: 600_000, interval: 1000 };
const command = `${guestNode} /opt/trueup/bin/trueup server --data-dir /mnt/data --listen 0.0.0.0:8443`;

describeWith(guestNeeds, "a server's disk", () => {
  let guest: Guest;
  let server: Operator;

  beforeAll(async () => {
    guest = await startGuest({ expose: [8443] });
    for (const part of ['bin', 'dist']) await guest.copyIn(path.join(project, part), '/opt/trueup');
    await guest.write('/opt/trueup/dist/package.json', '{"type": "module"}');
    for (const part of ['package.json', 'lib', 'build/Release/better_sqlite3.node']) {
      const inPackage = path.join('node_modules/better-sqlite3', part);
      await guest.copyIn(path.join(project, inPackage), path.join('/opt/trueup', path.dirname(inPackage)));
    }
    for (const name of ['bindings', 'file-uri-to-path'])
      await guest.copyIn(path.join(project, 'node_modules', name), '/opt/trueup/node_modules');
    await guest.run(`truncate -s 32M /disk; mkfs.ext4 -q -b 4096 /disk; mount -o loop,errors=remount-ro /disk /mnt
      systemd-run --unit server -p StandardOutput=append:/mnt/log ${command} --url https://127.0.0.1:${guest.portFor(8443)}`);
    await guest.run('until [ -e /mnt/data/admin.json ]; do systemctl status server; sleep 2; done');
    server = operatorOf(JSON.parse(await guest.run('cat /mnt/data/admin.json')));
    await server.joinToken();
  }, guestStartMs);
  afterAll(() => guest?.stop());

  test('that is full shows with no traffic, and the server recovers when there is room', slowly, async () => {
    await guest.run('cat /dev/zero >/mnt/filler || sync; cat /dev/zero >>/mnt/filler || true');

    await expect.poll(async () => (await readiness(server)).body.detail, slowly).toMatch(/its disk is full/);
    expect(await server.metric('trueup_store_up')).toBe(0);
    // ext4 keeps 2% of a small disk even from root, and counts that as free.
    expect(await server.metric('trueup_data_folder_free_bytes')).toBeLessThan(limits.storeFreeBytes);
    const applied = await server.tryApply(siteOf(file('/large', crypto.randomUUID().repeat(1500))), '');
    expect(applied).toMatchObject({
      status: 503,
      body: { detail: expect.stringMatching(/disk is full\. Free some space/) },
    });
    await expectWholeBackup(server);
    expect(await server.status()).toEqual([]);
    const faults = async () => {
      await server.api.send('GET /nothing');
      return (await server.api.call('GET /health')).faults.map(({ code }) => code);
    };
    await expect.poll(faults, { ...slowly, interval: 50 }).toEqual(['store-full', 'log-unwritable']);

    await guest.run('rm /mnt/filler; sync');

    await expectRecovery(server);
    expect((await server.api.call('GET /audit?action=backups')).entries).toHaveLength(1);
    expect(await guest.run('cat /mnt/log')).toMatch(/"fault":"store-full".*The store works again/s);
  });

  test('that the kernel has made read-only shows, and can still be read and backed up', slowly, async () => {
    await guest.run('sync; echo test >/sys/fs/ext4/loop0/trigger_fs_error');

    await expectStoreFault(server, 'store-read-only', /read-only/);
    expect(await server.status()).toEqual([]);
    await expectWholeBackup(server);

    await guest.run('systemctl stop server');
    expect(await guest.attempt(command)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/EROFS.*copy all of (it|\/mnt\/data)/s),
    });
  });
});
