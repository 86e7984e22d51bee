import { readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { decodeJoinToken, serversOf } from '@trueup/shared/protocol/join-token';
import { expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { queryOnce } from '../support/postgres.ts';
import { enrolScripted, joinManyScripted, joinScripted, numbered } from '../support/scripted-agent.ts';
import { folderWithKeyOf } from '../support/second-server.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { describeWithPostgres } from '../support/with-postgres.ts';

async function startPair(options = {}) {
  const first = await startServerInProcess(options);
  const second = await startServerInProcess({ ...options, dataDir: folderWithKeyOf(first), database: first.database });
  return { first, second, query: (text: string) => queryOnce(first.database, text) };
}

describeWithPostgres('several servers', (postgres) => {
  test('either server plans and applies for hosts that are connected to the other', async () => {
    const { first, second } = await startPair();
    const [near, far] = [numbered('near', 3), numbered('far', 40)];
    await joinManyScripted(first, near);
    const hosts = await joinManyScripted(second, far);

    for (const [index, server] of [first, second].entries()) {
      const { plan } = await server.apply(siteOf(file('/etc/motd', `from ${index}`)));

      expect(plan.failures).toEqual([]);
      expect(plan.hosts.map(({ name }) => name)).toEqual([...far, ...near]);
      expect(hosts.map((host) => host.revisions()['default/app'])).toEqual(far.map(() => index + 1));
    }
  });

  test('a drain is made and awaited on one server, while its reader is connected to the other', async () => {
    const { first, second } = await startPair();
    const [reader] = await joinManyScripted(first, ['lb', 'web']);
    await first.apply(siteOf(file('/list', "{{ fleet('web')[0].draining }}.", { when: "host.name == 'lb'" })));
    await reader.disconnect();
    const drain = (wait: string) => second.api.call(`GET /hosts/web/drain?wait=${wait}`);

    await second.api.call('POST /hosts/web/drain');
    await expect.poll(() => drain('0s')).toMatchObject({ waitingFor: [{ host: 'lb', reason: 'offline' }] });
    const completing = drain('1m');
    await reader.connect();
    expect(await completing).toMatchObject({ draining: true, complete: true });
  });

  test('a candidate on its way to another server is sealed, and a silent host there times out', async () => {
    const { first, second, query } = await startPair();
    const host = await joinScripted(second, 'far');
    await expect.poll(() => host.catalog).toBeDefined();
    const previews = [];
    host.link.on('preview', (preview) => previews.push(preview));
    await query(`create table seen (sealed text);
      create rule keep as on delete to parcels do also insert into seen values (old.sealed)`);

    const plan = await first.plan(siteOf(file('/etc/key', 'plain-to-see')), 'host-timeout=200ms');

    expect(plan.failures).toMatchObject([{ host: 'far', reason: 'timeout' }]);
    await expect.poll(() => previews[0]?.bodies.join()).toContain('plain-to-see');
    const seen = (await query('select sealed from seen')).map(({ sealed }) => sealed + Buffer.from(sealed, 'base64'));
    expect(seen.length).toBeGreaterThan(0);
    expect(seen.join()).not.toContain('plain-to-see');
  });

  test('a clone is refused at another server, and the same agent may move there', async () => {
    const { first, second } = await startPair();
    const where = { ...first };
    const host = await enrolScripted(where, 'web');
    const original = await host.connect();
    where.config = second.config;

    expect((await host.connect({ process: 'another' })).greeting).toMatchObject({ code: 'clone' });
    expect((await host.connect()).greeting).toMatchObject({ type: 'welcome' });
    expect(await original.next('refusal')).toMatchObject({ code: 'replaced' });
  });

  test('a connected agent hears of a new server, whose address outlasts it', async () => {
    const first = await startServerInProcess({ heartbeatMs: 1000 });
    const host = await joinScripted(first, 'web');
    let urls = host.link.greeting.trust.urls;
    host.link.on('heartbeat', ({ trust }) => {
      urls = trust?.urls ?? urls;
      host.link.send({ type: 'heartbeat' });
    });
    expect(urls).toEqual([first.config.url]);

    const second = await startServerInProcess({ dataDir: folderWithKeyOf(first), database: first.database });
    await second.stop();

    await expect.poll(() => urls).toEqual([first.config.url, second.config.url]);
    expect(await first.states()).toEqual({ web: 'converged' });
  });

  test('the servers that a copied database lists reach no login and no join token', async () => {
    const original = await startServerInProcess();
    await original.stop();
    const copy = await startServerInProcess({ dataDir: folderWithKeyOf(original), database: original.database });

    const { body, headers } = await copy.api.send('POST /join-tokens', {});

    expect([serversOf(decodeJoinToken(body.token)), headers['trueup-servers']]).toEqual([
      [copy.config.url],
      copy.config.url,
    ]);
    expect(headers['trueup-unheard-servers']).toBe(original.config.url);
    expect(body.warnings.at(-1)).toContain(`leaves out ${original.config.url}`);
  });

  test('a server whose lease is gone drops its agents, and takes a new lease', async () => {
    const server = await startServerInProcess({ heartbeatMs: 5000 });
    const host = await joinScripted(server, 'web');

    await queryOnce(server.database, 'delete from servers');
    await host.link.closed;
    await expect.poll(async () => (await server.status())[0].connected).toBe(false);
    await host.connect();

    expect((await server.status())[0].connected).toBe(true);
  });

  test('while PostgreSQL is away requests get 503, and the rollout blames no host', async () => {
    const server = await startServerInProcess({ heartbeatMs: 5000 });
    const [canary] = await joinManyScripted(server, ['a', 'b']);
    canary.statusOf = () => 'converging';
    const stepTimeoutMs = 6000;
    const rollout = { canary: 1, soak: '0s', step_timeout: `${stepTimeoutMs}ms` };
    await server.apply({ ...siteOf(file('/etc/motd', 'new')), rollout }, '');
    await expect.poll(() => canary.revisions()).toEqual({ 'default/app': 1 });
    const overdueAt = Date.now() + stepTimeoutMs;

    await postgres().stop();
    expect(await server.api.send('GET /hosts')).toMatchObject({ status: 503, body: { code: 'unavailable' } });
    expect((await exchange(server.config, '/readyz')).status).toBe(503);
    expect((await exchange(server.config, '/healthz')).status).toBe(200);
    await expect.poll(() => Date.now()).toBeGreaterThan(overdueAt);
    await postgres().start();
    const leader = `select from pg_locks where locktype = 'advisory' and objid::bigint % 256 = 2`;
    await expect.poll(() => postgres().query(leader)).toHaveLength(1);
    canary.statusOf = () => 'converged';
    await canary.connect();

    await expect.poll(async () => (await server.rollout()).state).not.toBe('running');
    expect(await server.rollout()).toMatchObject({ state: 'completed' });
  });

  test('a server without the right key says what to copy, and leaves no key behind', async () => {
    const { database } = await startServerInProcess();
    const dataDir = temporaryFolder();

    await expect(startServerInProcess({ dataDir, database })).rejects.toThrow(/Copy master\.key from/);
    expect(readdirSync(dataDir)).toEqual([]);
    writeFileSync(path.join(dataDir, 'master.key'), Buffer.alloc(32).toString('base64'));
    await expect(startServerInProcess({ dataDir, database })).rejects.toThrow(/Copy it from/);
  });

  test('of two servers that start on an empty database at once, only one keeps a key', async () => {
    const database = await postgres().createDatabase();
    const folders = [temporaryFolder(), temporaryFolder()];

    const started = await Promise.allSettled(folders.map((dataDir) => startServerInProcess({ dataDir, database })));

    expect(started.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
    expect(readdirSync(folders[started.findIndex(({ status }) => status === 'rejected')])).toEqual([]);
  });

  test('a database that cannot be used is one sentence without the password', async () => {
    const { addressOf, createDatabase, query } = postgres();
    await query(`create user guest password 'right-hunter2'`);
    const cases = [
      ['mysql://guest:hunter2@localhost/db', /is not a PostgreSQL address/],
      ['postgres://guest:hun/ter2@localhost/db', /percent-encoded/],
      [`postgres://guest:hunter2@/db?host=${temporaryFolder()}`, /does not exist/],
      [addressOf('postgres', 'guest:hunter2'), /refuses the user or the password/],
      [addressOf('missing', 'guest:right-hunter2'), /database "missing" does not exist/],
      [addressOf('postgres', 'guest:right-hunter2'), /may not create tables/],
      [await createDatabase(`encoding 'LATIN1' template template0`), /not UTF8/],
    ] as const;

    for (const [database, cause] of cases) {
      const { message } = await startServerInProcess({ database }).catch((error) => error);
      expect(message).toMatch(cause);
      expect(message).not.toMatch(/ter2|\n/);
    }
  });
});
