import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startAgentInProcess } from '../support/agent-in-process.ts';
import { startServerProcess } from '../support/fleet.ts';
import { operatorOf } from '../support/operator.ts';
import { enrolScripted, numbered } from '../support/scripted-agent.ts';
import { folderWithKeyOf } from '../support/second-server.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { describeWithPostgres } from '../support/with-postgres.ts';

const patiently = { timeout: 150_000, interval: 200 };

/** Stands before PostgreSQL, and can drop the answer to a commit. */
async function proxyTo(database: string) {
  const [upstream, folder] = [database.split('host=')[1], temporaryFolder()];
  let armedBy: string | undefined;
  const proxy = net.createServer((client) => {
    const server = net.connect(path.join(upstream, '.s.PGSQL.5432'));
    let stage = 'passing';
    client.on('data', (bytes) => {
      if (armedBy && bytes.includes(armedBy)) [stage, armedBy] = ['armed', undefined];
      if (stage === 'armed' && bytes.includes('commit\0')) stage = 'committing';
      server.write(bytes);
    });
    server.on('data', (bytes) => (stage === 'committing' ? client.destroy() : client.write(bytes)));
    client.on('error', () => {}).on('close', () => server.destroy());
    server.on('error', () => {}).on('close', () => client.destroy());
  });
  await new Promise<void>((resolve) => proxy.listen(path.join(folder, '.s.PGSQL.5432'), resolve));
  onTestFinished(() => void proxy.close());
  return { database: database.replace(upstream, folder), loseCommitOf: (statement: string) => (armedBy = statement) };
}

describeWithPostgres('failover', (postgres) => {
  test('a rollout to 50 agents outlives its server and PostgreSQL', { timeout: 400_000 }, async () => {
    const flags = ['--database', await postgres().createDatabase(), '--heartbeat', '5s'];
    const doomed = await startServerProcess(temporaryFolder(), flags);
    const first = operatorOf(doomed.config);
    await expect.poll(() => first.metric('trueup_leader')).toBe(1);
    const second = operatorOf((await startServerProcess(folderWithKeyOf(doomed), flags)).config);
    const [folder, token, names] = [temporaryFolder(), await second.joinToken(), numbered('web', 50)];
    const agents = await Promise.all(names.map((name) => startAgentInProcess(folder, name, token)));
    onTestFinished(async () => void (await Promise.all(agents.map((agent) => agent.stop()))));
    const converged = Object.fromEntries(names.map((name) => [name, 'converged']));
    await expect.poll(second.states, patiently).toEqual(converged);
    for (const server of [first, second]) {
      await expect.poll(() => server.metric('trueup_hosts_connected_here')).toBeGreaterThan(0);
    }

    // Each host changes one file, waits until the test lets it go on, and changes another.
    const command = 'echo ran >> runs; until [ -e go ]; do sleep 0.5; done';
    const site = siteOf(file('/before', ''), { type: 'exec', name: 'wait', command }, file('/after', ''));
    const { plan } = await first.apply({ ...site, rollout: { canary: 2, batch: 12, soak: '0s' } }, '');
    expect(plan.hosts.map(({ name }) => name)).toEqual(names);

    // A host that is reconnecting when its turn comes takes a later step, so the server says who is in each.
    const steps = new Map<string, number>();
    const having = (name: string) => agents.filter((agent) => existsSync(agent.pathOf(name))).length;
    let stored = [];
    let step = 0;
    while (steps.size < names.length) {
      await expect.poll(second.rollout, patiently).toMatchObject({ state: 'running', step: ++step });
      const moving = (await second.rollout()).hosts.filter((host) => host.step === step);
      for (const { name } of moving) steps.set(name, step);
      expect(moving.length).toBeLessThanOrEqual(step === 1 ? 2 : 12);
      await expect.poll(() => having('runs'), patiently).toBe(steps.size);
      if (step === 4) {
        stored = await second.operations();
        await postgres().stop('crash');
      }
      expect(having('before')).toBe(steps.size);
      for (const agent of agents) if (steps.get(agent.name) === step) writeFileSync(agent.pathOf('go'), '');
      if (step === 2) await doomed.kill();
      await expect.poll(() => having('after'), patiently).toBe(steps.size);
      if (step === 4) {
        await postgres().start();
        await expect.poll(() => second.metric('trueup_store_up')).toBe(1);
      }
    }

    await expect.poll(second.rollout, patiently).toMatchObject({ state: 'completed', step });
    const stepOf = (name: string) => steps.get(name);
    expect((await second.rollout()).hosts).toEqual(
      names.map((name) => ({
        name,
        step: stepOf(name),
        status: 'healthy',
        canaryFor: stepOf(name) === 1 ? ['app'] : undefined,
      })),
    );
    expect((await second.events('type=rollout.step')).map(({ data }) => data.step)).toEqual([
      ...new Set(steps.values()),
    ]);
    await expect.poll(second.states, patiently).toEqual(converged);
    await expect.poll(() => second.metric('trueup_servers')).toBe(1);

    const operations = await second.operations();
    expect(operations.slice(0, stored.length)).toEqual(stored);
    expect(operations.map(({ host, resource, outcome }) => `${host} ${resource} ${outcome}`).sort()).toEqual(
      names.flatMap((name) => ['exec:wait', 'file:/after', 'file:/before'].map((id) => `${name} ${id} succeeded`)),
    );
    const order = operations.map(({ host }) => stepOf(host));
    expect(order).toEqual(order.toSorted((a, b) => a - b));
    expect(agents.map((agent) => readFileSync(agent.pathOf('runs'), 'utf8'))).toEqual(names.map(() => 'ran\n'));
  });

  test('the hosts of a server that was killed are released', async () => {
    const database = await postgres().createDatabase();
    const doomed = await startServerProcess(temporaryFolder(), ['--database', database, '--heartbeat', '1h']);
    await (await enrolScripted(operatorOf(doomed.config), 'web')).connect();
    expect(await operatorOf(doomed.config).states()).toEqual({ web: 'unknown' });
    await doomed.kill();

    const other = await startServerInProcess({ dataDir: folderWithKeyOf(doomed), database, heartbeatMs: 5000 });

    await expect.poll(other.states).toEqual({ web: 'unknown offline' });
  });

  test('a commit whose answer is lost acknowledges nothing, stores nothing twice and strands no host', async () => {
    const { database, loseCommitOf } = await proxyTo(await postgres().createDatabase());
    const server = await startServerInProcess({ database });
    const host = await enrolScripted(server, 'web');
    const operation = { id: 'one', namespace: 'default', policy: 'app', resource: 'file:/a', version: 1, at: 0 };
    const operations = [{ ...operation, action: 'create', cause: 'catalog', outcome: 'succeeded' }];

    loseCommitOf('insert into "host_connections"');
    expect((await host.connect()).greeting).toMatchObject({ code: 'busy' });
    await expect.poll(server.states).toEqual({ web: 'unknown offline' });

    const link = await host.connect();
    expect(link.greeting.epoch).toBe(2);
    loseCommitOf('insert into "operations"');
    await expect(link.checkpoint({ operations })).rejects.toThrow(/closed before a ack/);
    expect(await server.operations()).toHaveLength(1);
    expect(await (await host.connect()).checkpoint({ operations })).toBe('accept');
    expect(await server.operations()).toHaveLength(1);
  });
});
