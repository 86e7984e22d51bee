import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { openBackend } from '@trueup/server/store/backends/open-backend';
import { clientConfig } from '@trueup/server/store/backends/postgres-connect';
import { systemClock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { sql } from 'kysely';
import pg from 'pg';
import { expect, onTestFinished, test, vi } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { startAgentInProcess } from '../support/agent-in-process.ts';
import { relayTo } from '../support/database-relay.ts';
import { freePort } from '../support/guest.ts';
import { account, postgresProgram, queryOnce, startPostgres } from '../support/postgres.ts';
import { describeWith } from '../support/requirements.ts';
import { joinManyScripted } from '../support/scripted-agent.ts';
import { folderWithKeyOf } from '../support/second-server.ts';
import { expectRecovery, expectStoreFault, expectWholeBackup } from '../support/server-faults.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { withLimits } from '../support/with-limits.ts';

vi.setConfig({ testTimeout: 300_000 });

type Postgres = Awaited<ReturnType<typeof startPostgres>>;
const patiently = { timeout: 90_000, interval: 200 };
const through = (...relays: { host: string }[]) =>
  `postgres://trueup@${relays.map(({ host }) => host).join()}/postgres`;

async function postgres(options = {}): Promise<Postgres> {
  const started = await startPostgres(options);
  onTestFinished(() => started.remove());
  return started;
}

async function withSynchronousStandby() {
  const primary = await postgres();
  const standby = await postgres({ standbyOf: primary });
  await primary.query(`alter system set synchronous_standby_names = '*'`);
  await primary.query('select pg_reload_conf()');
  await expect
    .poll(() => primary.query('select sync_state from pg_stat_replication'))
    .toEqual([{ sync_state: 'sync' }]);
  return { primary, standby };
}

/** A rollout to two real agents, whose canary waits in a command until `finish`. */
async function rolloutUnderWay(database: string) {
  const server = await startServerInProcess({ database, heartbeatMs: 5000 });
  const [folder, token] = [temporaryFolder(), await server.joinToken()];
  const agents = await Promise.all(['a', 'b'].map((name) => startAgentInProcess(folder, name, token)));
  onTestFinished(async () => void (await Promise.all(agents.map((agent) => agent.stop()))));
  await expect.poll(server.states, patiently).toEqual({ a: 'converged', b: 'converged' });
  const wait = { type: 'exec', name: 'wait', command: 'echo ran >> runs; until [ -e go ]; do sleep 0.2; done' };
  await server.apply({ ...siteOf(wait), rollout: { canary: 1, soak: '0s' } }, '');
  const runsOf = (agent) => readFileSync(agent.pathOf('runs'), { encoding: 'utf8', flag: 'a+' });
  await expect.poll(() => agents.map(runsOf).join(''), patiently).toBe('ran\n');
  return {
    server,
    async finish() {
      const start = performance.now();
      for (const agent of agents) writeFileSync(agent.pathOf('go'), '');
      await expect.poll(() => agents.map(runsOf), patiently).toEqual(['ran\n', 'ran\n']);
      console.log(`The next host began after ${Math.round(performance.now() - start)} ms.`);
      await expect.poll(server.rollout, patiently).toMatchObject({ state: 'completed' });
      expect((await server.operations()).map(({ outcome }) => outcome)).toEqual(['succeeded', 'succeeded']);
    },
  };
}

describeWith([postgresProgram], 'a failover', () => {
  test('behind one address, whose old connections go silent, lets a rollout go on', async () => {
    const { primary, standby } = await withSynchronousStandby();
    const relay = await relayTo(primary);
    const { finish } = await rolloutUnderWay(through(relay));

    relay.switchTo(undefined);
    await standby.query('select pg_promote()');
    relay.switchTo(standby);

    await finish();
  });

  test('between two hosts of the address is followed, and a standby serves reads and a backup meanwhile', async () => {
    const { primary, standby } = await withSynchronousStandby();
    const relays = [await relayTo(standby), await relayTo(primary)];
    const { server, finish } = await rolloutUnderWay(`${through(...relays)}?target_session_attrs=read-write`);

    relays[1].switchTo(undefined);
    await expect.poll(() => server.metric('trueup_fault{code="store-read-only"}'), patiently).toBe(1);
    await expectStoreFault(server, 'store-read-only', /is a standby/);
    expect(await server.status()).toHaveLength(2);
    await expectWholeBackup(server);
    await standby.query('select pg_promote()');

    await finish();
    await expectRecovery(server);
  });

  test('in the middle of a write frees the locks that the lost connections hold', async () => {
    const database = await postgres();
    const relay = await relayTo(database);
    const { finish } = await rolloutUnderWay(through(relay));

    await relay.loseAllAt('insert into "servers"');
    const holders = await database.query(`select pid from pg_locks where locktype = 'advisory' and granted`);
    expect(holders).toHaveLength(2);

    await finish();
    expect(
      await database.query(`select from pg_stat_activity where pid in (${holders.map(({ pid }) => pid)})`),
    ).toEqual([]);
  });
});

describeWith([postgresProgram], 'a database', () => {
  test('that is silent shows with no traffic, blames no canary, and does not keep the server from stopping', async () => {
    const database = await postgres();
    const relay = await relayTo(database);
    const server = await startServerInProcess({ database: through(relay), heartbeatMs: 5000 });
    const [canary] = await joinManyScripted(server, ['a', 'b']);
    canary.statusOf = () => 'converging';
    await server.apply({ ...siteOf(file('/a', '')), rollout: { canary: 1, soak: '0s', step_timeout: '20s' } }, '');
    await expect.poll(() => canary.revisions()).toEqual({ 'default/app': 1 });
    const overdueAt = Date.now() + 20_000;

    relay.switchTo(undefined);
    await expectStoreFault(server, 'store-away', /gone silent/);
    await expect.poll(() => Date.now(), patiently).toBeGreaterThan(overdueAt);
    relay.switchTo(database);
    await expectRecovery(server);
    canary.statusOf = () => 'converged';
    await canary.connect();
    await expect.poll(async () => (await server.rollout()).state, patiently).toBe('completed');

    relay.switchTo(undefined);
    await server.stop();
  });

  test('that is set to read-only shows, until it is set back', async () => {
    const database = await postgres();
    const server = await startServerInProcess({ database: await database.createDatabase() });
    const setReadOnly = async (value: string) => {
      await database.query(`set default_transaction_read_only = off`);
      await database.query(`alter system set default_transaction_read_only = ${value}`);
      await database.query('select pg_reload_conf()');
    };

    await setReadOnly('on');
    await expectStoreFault(server, 'store-read-only', /set to read-only/);
    await expectWholeBackup(server);
    await setReadOnly('off');

    await expectRecovery(server);
    await expect.poll(async () => (await server.api.call('GET /audit?action=backups')).entries).toHaveLength(1);
  });

  test('whose synchronous standby is gone shows as stalled, and still gives a backup', async () => {
    const { primary, standby } = await withSynchronousStandby();
    const server = await startServerInProcess({ database: primary.addressOf('postgres') });

    await standby.stop();
    await expectStoreFault(server, 'store-stalled', /takes too long/);
    await expectWholeBackup(server);
    await standby.start();

    await expectRecovery(server);
  });

  test('is given its time for a slow query, and a migration is not held to the statement timeout', async () => {
    const database = await postgres();
    const address = await database.createDatabase();
    const backend = await openBackend('', address, systemClock);
    onTestFinished(() => backend.close());
    const seconds = (limits.databaseConnectMs + 2 * limits.databaseQuietMs) / 1000;
    await sql`select pg_sleep(${seconds})`.execute(backend.db);
    expect(backend.lostConnections()).toBe(0);

    await database.query('alter user trueup set statement_timeout = 1000');
    const hurried = await openBackend('', address, systemClock);
    onTestFinished(() => hurried.close());
    const slowly = (db) => sql`select pg_sleep(2)`.execute(db);
    await hurried.write(slowly, 'long');
    await expect(hurried.write(slowly)).rejects.toThrow(/takes too long/);
  });

  test('is given its time also by a login that acts as another role', async () => {
    withLimits({ databaseQuietMs: 500 });
    const database = await postgres();
    await database.query(`create role owner; create role kim login password 'secret' in role owner;
      alter role kim set role owner`);
    await database.query('create database owned owner owner');
    const backend = await openBackend('', database.addressOf('owned', 'kim:secret'), systemClock);
    onTestFinished(() => backend.close());

    const { rows } = await sql`select current_user as role from pg_sleep(4)`.execute(backend.db);

    expect([rows, backend.lostConnections()]).toEqual([[{ role: 'owner' }], 0]);
  });

  test('that holds up every query does not hold up the metrics', async () => {
    const server = await startServerInProcess({ database: await (await postgres()).createDatabase() });
    const client = new pg.Client(clientConfig(server.database));
    await client.connect();
    await client.query('begin; lock table webhooks');

    expect(await server.metric('trueup_store_up')).toBe(1);
    expect(await server.metric('trueup_servers')).toBe(0);
    await client.end();
    await expect.poll(() => server.metric('trueup_servers')).toBe(1);
  });
});

describeWith([postgresProgram, 'prlimit'], "a database whose files can't grow", () => {
  test('shows as full, although the small writes of the lease still succeed', async () => {
    // The files of its write-ahead log have this size.
    const address = await (await postgres({ fileSize: 16 * 2 ** 20 })).createDatabase();
    const server = await startServerInProcess({ database: address });
    await queryOnce(address, 'alter table settings set (toast.autovacuum_enabled = off)');
    const filler = `select string_agg(md5(random()::text), '') from generate_series(1, 600000)`;
    await expect(queryOnce(address, `insert into settings values ('filler', (${filler}))`)).rejects.toThrow(
      /too large/,
    );

    const readiness = async () => (await exchange(server.config, '/readyz')).body.detail;
    await expect.poll(readiness, patiently).toMatch(/disk is full/);
    expect(await server.metric('trueup_fault{code="store-full"}')).toBe(1);
    await expectWholeBackup(server);
    await queryOnce(address, 'vacuum settings');

    await expectRecovery(server);
  });
});

async function pgbouncerBefore({ folder }: Postgres, settings: string): Promise<string> {
  const port = await freePort();
  const [users, config] = [path.join(folder, 'users'), path.join(folder, `${port}.ini`)];
  writeFileSync(users, '"trueup" ""\n');
  const own = `listen_addr = 127.0.0.1\nlisten_port = ${port}\nunix_socket_dir =\nauth_type = trust\nauth_file = ${users}`;
  writeFileSync(config, `[databases]\n* = host=${folder}\n[pgbouncer]\n${own}\n${settings}\n`);
  const child = spawn('pgbouncer', [config], {
    ...account(),
    env: { PATH: `${process.env.PATH}:/usr/sbin` },
    stdio: 'ignore',
  });
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await once(child, 'exit');
  });
  const address = `postgres://trueup@127.0.0.1:${port}/postgres`;
  await expect.poll(() => queryOnce(address, 'select 1')).toHaveLength(1);
  return address;
}

describeWith([postgresProgram, 'pgbouncer'], 'PgBouncer', () => {
  test('in session mode serves two servers, also after PostgreSQL has crashed', async () => {
    const database = await postgres();
    const address = await pgbouncerBefore(
      database,
      'pool_mode = session\ndefault_pool_size = 30\nserver_login_retry = 1',
    );
    const { server, finish } = await rolloutUnderWay(address);
    const other = await startServerInProcess({
      dataDir: folderWithKeyOf(server),
      database: address,
      heartbeatMs: 5000,
    });

    await database.stop('crash');
    await expectStoreFault(server, 'store-away', /^The database/);
    await database.start();

    await finish();
    await expectRecovery(other);
    await expectWholeBackup(other);
    await expect
      .poll(async () => (await server.metric('trueup_leader')) + (await other.metric('trueup_leader')))
      .toBe(1);
  });

  test('in any other mode is refused with the reason', async () => {
    const database = await postgres();
    for (const mode of ['transaction', 'statement', 'transaction\nserver_round_robin = 1']) {
      const address = await pgbouncerBefore(database, `pool_mode = ${mode}`);
      // A pool that has been in use has several backends to choose from.
      await Promise.all([1, 2, 3].map(() => queryOnce(address, 'select pg_sleep(0.5)')));

      await expect(startServerInProcess({ database: address })).rejects.toThrow(/pool_mode to session/);
    }
  });
});

describeWith([postgresProgram, 'openssl'], 'TLS to PostgreSQL', () => {
  test('with a private authority connects, or names the fix', async () => {
    const database = await postgres();
    const [cert, key] = ['cert.pem', 'key.pem'].map((name) => path.join(database.folder, name));
    const subject = ['-subj', '/CN=db', '-addext', 'subjectAltName=DNS:localhost', '-out', cert, '-keyout', key];
    execFileSync('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', ...subject], { stdio: 'ignore' });
    const { uid, gid } = account();
    if (uid !== undefined) chownSync(key, uid, gid);
    const plain = await relayTo(database);
    const open = async (address: string) => (await openBackend('', address, systemClock)).close();
    await expect(open(`${through(plain)}?sslmode=require`)).rejects.toThrow(/offers no TLS.*sslmode=disable/);
    const port = await freePort();
    await database.stop();
    await database.start({ port, cert, key });
    const at = (host: string, query: string) => open(`postgres://trueup@${host}:${port}/postgres?${query}`);

    await expect(at('localhost', '')).rejects.toThrow(/without TLS.*sslmode=verify-full/);
    await expect(at('localhost', 'sslmode=require')).rejects.toThrow(/sslrootcert=FILE.*uselibpqcompat=true/);
    await expect(at('localhost', 'sslrootcert=/missing.pem')).rejects.toThrow(/does not exist/);
    await at('localhost', `sslmode=require&sslrootcert=${cert}`);
    await at('localhost', 'sslmode=require&uselibpqcompat=true');
    await expect(at('127.0.0.1', `sslmode=verify-ca&sslrootcert=${cert}`)).rejects.toThrow(/for another name/);
    await at('127.0.0.1', `sslmode=verify-ca&sslrootcert=${cert}&uselibpqcompat=true`);
    vi.stubEnv('SSL_CERT_FILE', cert);
    onTestFinished(() => void vi.unstubAllEnvs());
    await at('localhost', 'sslmode=require');
    await at('localhost', 'sslrootcert=system');
  });
});
