import { cpSync, rmSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { type Fleet, type Host, startFleet } from '../support/fleet.ts';
import { file, policy, reverting, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { trueupIn, writeFiles } from '../support/trueup-command.ts';

const motd = (content: string) => policy([file('/motd', content)]);
const line = (name: string, text: string, rest = {}) => ({ type: 'line', name, path: '/hosts', line: text, ...rest });
const purging = policy([{ type: 'directory', name: '/conf.d', purge: true }]);
const logging = (name: string, line: string) => ({
  type: 'exec',
  name,
  command: `echo ${line} >> log`,
  on_notify: true,
});
/** It fails until the test writes /open. */
const gate = { type: 'exec', name: 'gate', command: 'test -e open && touch opened', creates: '/opened' };

async function oneHost() {
  const fleet = await startFleet({ hosts: ['a'] });
  return { fleet, host: fleet.host('a') };
}

/** Resolves when the host has carried out its newest catalog. */
function caughtUp(fleet: Fleet, host: Host, state = 'converged') {
  return expect.poll(async () => (await fleet.states())[host.name]).toBe(state);
}

async function whileOffline(fleet: Fleet, host: Host, work: () => Promise<unknown>) {
  await host.stop();
  await expect.poll(async () => (await fleet.states())[host.name]).toMatch(/offline/);
  await work();
  host.start();
  await caughtUp(fleet, host);
}

async function actionsOn(fleet: Fleet, resource: string) {
  return (await fleet.operations()).filter((each) => each.resource === resource).map(({ action }) => action);
}

describe('a host that was offline', () => {
  test('keeps a file whose policy left with `keep`, though it missed a rollback before', async () => {
    const fleet = await startFleet({ hosts: ['away', 'online'] });
    const db = policy([file('/etc/db.key', 'key')], { on_remove: 'keep' });
    await fleet.apply({ policies: { db, motd: motd('1') } });
    await fleet.apply({ policies: { db, motd: motd('2') } });
    await whileOffline(fleet, fleet.host('away'), async () => {
      await fleet.rollback();
      await fleet.apply({ policies: { motd: motd('3') } });
    });

    for (const host of fleet.hosts()) expect([host.read('/etc/db.key'), host.read('/motd')]).toEqual(['key', '3']);
  });

  test.each([
    ['revert', 'keep', 'key'],
    ['keep', 'revert', undefined],
  ])('goes by the last `on_remove`, when it missed the change from %s to %s', async (first, last, content) => {
    const fleet = await startFleet({ hosts: ['away', 'online'] });
    const site = (on_remove: string) => ({ policies: { db: policy([file('/db.key', 'key')], { on_remove }) } });
    await fleet.apply(site(first));
    await whileOffline(fleet, fleet.host('away'), async () => {
      await fleet.apply(site(last));
      await fleet.apply({ policies: { motd: motd('1') } });
    });

    for (const host of fleet.hosts()) expect(host.read('/db.key')).toBe(content);
  });

  test('reverts a line that it held with `keep`, when that changed to `revert` before the line left', async () => {
    const fleet = await startFleet({ hosts: ['away', 'online'] });
    for (const host of fleet.hosts()) host.write('/hosts', 'own\n');
    await fleet.apply({ policies: { dns: policy([line('db', 'db')]) } });
    await whileOffline(fleet, fleet.host('away'), async () => {
      await fleet.apply({ policies: { dns: reverting([line('db', 'db')]) } });
      await fleet.apply({ policies: { motd: motd('1') } });
    });

    for (const host of fleet.hosts()) expect(host.read('/hosts')).toBe('own\n');
  });

  test('keeps a file that left with `keep`, though a revision that took it up again was rolled back', async () => {
    const fleet = await startFleet({ hosts: ['away', 'online'] });
    const db = policy([file('/db.key', 'key')]);
    await fleet.apply({ policies: { db, motd: motd('1') } });
    await whileOffline(fleet, fleet.host('away'), async () => {
      await fleet.apply({ policies: { motd: motd('2') } });
      await fleet.apply({ policies: { db, motd: motd('3') } });
      await fleet.rollback();
    });

    for (const host of fleet.hosts()) expect([host.read('/db.key'), host.read('/motd')]).toEqual(['key', '2']);
  });

  test('keeps a file that left while its policy was not enforced', async () => {
    const fleet = await startFleet({ hosts: ['away', 'online'] });
    const other = file('/other', '');
    await fleet.apply({ policies: { db: reverting([file('/db.key', 'key'), other]) } });
    await whileOffline(fleet, fleet.host('away'), async () => {
      await fleet.apply({ policies: { db: reverting([other], { enforce: false }) } });
      await fleet.apply({ policies: { db: reverting([other]) } });
    });

    for (const host of fleet.hosts()) expect(host.read('/db.key')).toBe('key');
  });

  test('keeps a file that two namespaces had, when the last of them left it with `keep`', async () => {
    const fleet = await startFleet({ hosts: ['away', 'online'] });
    await fleet.api.call('POST /namespaces', { name: 'team', grants: [{ name: '*' }] });
    await fleet.apply({ policies: { db: reverting([file('/shared', 'both')]) } });
    await fleet.in('team').apply(siteOf(file('/shared', 'both')));
    await whileOffline(fleet, fleet.host('away'), async () => {
      await fleet.apply({ policies: { motd: motd('1') } });
      await fleet.in('team').apply(siteOf(file('/other', '')));
    });

    for (const host of fleet.hosts()) expect(host.read('/shared')).toBe('both');
  });

  test('keeps a line that two policies had, when the last of them left with `keep`', async () => {
    const fleet = await startFleet({ hosts: ['away', 'online'] });
    for (const host of fleet.hosts()) host.write('/hosts', '');
    const [first, last] = [reverting([line('db', 'db')]), policy([line('db', 'db')])];
    await fleet.apply({ policies: { first, last } });
    await whileOffline(fleet, fleet.host('away'), async () => {
      await fleet.apply({ policies: { last } });
      await fleet.apply({ policies: { motd: motd('1') } });
    });

    for (const host of fleet.hosts()) expect(host.read('/hosts')).toBe('db\n');
  });
});

test('a resync keeps a file that the restored store had once rolled back, and that was applied again since', async () => {
  const { fleet, host } = await oneHost();
  const site = (content: string) => ({ policies: { motd: motd('1'), db: reverting([file('/db.key', content)]) } });
  const copy = path.join(fleet.folder, 'copy');
  const whileStopped = async (from: string, to: string) => {
    await fleet.server.stop();
    rmSync(to, { recursive: true, force: true });
    cpSync(from, to, { recursive: true });
    await fleet.server.start();
  };
  await fleet.apply({ policies: { motd: motd('1') } });
  await fleet.apply(site('bad'));
  await fleet.rollback();
  await whileStopped(fleet.server.dataDir, copy);
  await caughtUp(fleet, host);
  await fleet.apply({ policies: { motd: motd('2'), db: policy([file('/db.key', 'good')]) } });
  await whileStopped(copy, fleet.server.dataDir);
  await caughtUp(fleet, host, 'ahead');

  await fleet.trueup.text('hosts', 'resync', '--all');
  await caughtUp(fleet, host);
  expect([host.read('/db.key'), host.read('/motd')]).toEqual(['good', '1']);
});

describe('edits with one label', () => {
  const key = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB';
  const keyFor = (user: string) => reverting([{ type: 'authorized_key', name: 'laptop', user, key }]);

  test("lose one user's key, by a rollback or a removal, while another user keeps it", async () => {
    const { fleet, host } = await oneHost();
    const users = ['admin', 'deploy'];
    const ids = `${process.getuid?.()}:${process.getgid?.()}`;
    host.write('/etc/passwd', users.map((user) => `${user}:x:${ids}::/home/${user}:/bin/sh\n`).join(''));
    for (const user of users) host.write(`/home/${user}/.profile`, '');
    const holders = () => users.filter((user) => host.read(`/home/${user}/.ssh/authorized_keys`)?.includes(key));
    const [one, both] = [{ deploy: keyFor('deploy') }, { deploy: keyFor('deploy'), admin: keyFor('admin') }];
    await fleet.apply({ policies: one });

    for (const undo of [() => fleet.rollback(), () => fleet.apply({ policies: one })]) {
      await fleet.apply({ policies: both });
      expect(holders()).toEqual(users);
      await undo();
      expect(holders()).toEqual(['deploy']);
    }
  });

  test("lose one policy's line, by a rollback or a removal, while another policy keeps its own", async () => {
    const { fleet, host } = await oneHost();
    host.write('/hosts', '');
    const [db, web] = ['db', 'web'].map((text) => reverting([line('entry', text)]));
    await fleet.apply({ policies: { db } });

    for (const undo of [() => fleet.rollback(), () => fleet.apply({ policies: { db } })]) {
      await fleet.apply({ policies: { db, web } });
      expect(host.read('/hosts')).toBe('db\nweb\n');
      await undo();
      expect(host.read('/hosts')).toBe('db\n');
    }
  });
});

test('a rollback takes away the line that a renamed policy brought', async () => {
  const { fleet, host } = await oneHost();
  host.write('/hosts', '');
  await fleet.apply({ policies: { dns: policy([line('db', 'good')]) } });
  await fleet.apply({ policies: { names: policy([line('db', 'bad')]) } });
  await fleet.rollback();

  expect(host.read('/hosts')).toBe('good\n');
});

test('a revert that a hold put off is called off when its line returns in another policy', async () => {
  const { fleet, host } = await oneHost();
  host.write('/hosts', '');
  await fleet.apply({ policies: { dns: reverting([line('db', 'db')]) } });
  await fleet.trueup.text('hosts', 'pause', 'a', '--for', '1h', '--reason', 'incident');
  for (const policies of [{ motd: motd('1') }, { names: reverting([line('db', 'db')]) }]) {
    await fleet.apply({ policies }, '');
    await expect.poll(() => host.command('status').then(({ stdout }) => stdout)).toContain(Object.keys(policies)[0]);
  }
  await fleet.trueup.text('hosts', 'resume', 'a');
  await caughtUp(fleet, host);
  expect(await actionsOn(fleet, 'line:db')).toEqual(['create']);

  await fleet.apply({ policies: { motd: motd('2') } });
  expect(host.read('/hosts')).toBe('');
});

test("a revert that waits for another namespace's blocked policy is done once that goes", async () => {
  const { fleet, host } = await oneHost();
  await fleet.api.call('POST /namespaces', { name: 'team', grants: [{ name: '*' }] });
  host.write('/hosts', '');
  await fleet.apply({ policies: { dns: reverting([line('ours', 'ours')]) } });
  const blocked = policy([line('theirs', 'theirs')], { requires: ['host.labels.ready is defined'] });
  await fleet.in('team').apply({ policies: { blocked } }, '');
  for (const content of ['1', '2', '3']) await fleet.apply({ policies: { motd: motd(content) } });
  expect(host.read('/hosts')).toBe('ours\n');

  await fleet.trueup.text('hosts', 'label', 'a', 'ready=yes');
  await expect.poll(() => host.read('/hosts')).toBe('theirs\n');
});

test('a line that leaves is not reverted while another resource wants the same line', async () => {
  const { fleet, host } = await oneHost();
  host.write('/hosts', '');
  const [first, second] = [reverting([line('a', 'port 1')]), policy([line('b', 'port 1', { match: '^port ' })])];
  await fleet.apply({ policies: { first } });
  await fleet.apply({ policies: { first, second } });
  await fleet.apply({ policies: { second } });
  await host.command('check');

  expect([await actionsOn(fleet, 'line:a'), await actionsOn(fleet, 'line:b')]).toEqual([['create'], []]);
  expect(host.read('/hosts')).toBe('port 1\n');
});

describe('a renamed policy', () => {
  const web = (rest = {}) =>
    reverting([file('/conf.d/web', 'web', { notify: 'exec:reload' }), logging('reload', 'reload')], rest);

  test('keeps its files while it waits, also over a restart, and still reverts them when it leaves', async () => {
    const { fleet, host } = await oneHost();
    const waits = { waits_for: { policy: 'db', hosts: 'all' } };
    host.write('/conf.d/web', 'by hand');
    await fleet.apply({ policies: { db: motd('1'), web: web(waits), purging } });
    await fleet.apply({ policies: { db: policy([gate]), site: web(waits), purging } }, '');
    await caughtUp(fleet, host, 'failed');
    await host.kill();
    host.write('/conf.d/stray', '');
    host.start();
    await expect.poll(() => host.read('/conf.d/stray')).toBeUndefined();
    expect(await fleet.blocked()).toMatchObject([{ policy: 'site' }]);
    expect(host.read('/conf.d/web')).toBe('web');

    host.write('/open', '');
    await fleet.trueup.text('hosts', 'retry', 'a');
    await caughtUp(fleet, host);
    expect(await actionsOn(fleet, 'file:/conf.d/web')).toEqual(['update']);
    expect(host.linesOf('/log')).toEqual(['reload']);

    await fleet.apply({ policies: { db: policy([gate]) } });
    expect(host.read('/conf.d/web')).toBe('by hand');
    expect(host.linesOf('/log')).toEqual(['reload', 'reload']);
  });

  test("keeps its files while it doesn't compile, and reverts them once it is dropped", async () => {
    const { fleet, host } = await oneHost();
    const broken = reverting([file('/conf.d/{{ data.name }}', '{{ host.labels.missing }}')]);
    await fleet.apply({ policies: { web: web(), purging } });
    await fleet.apply(
      { data: { name: 'web' }, policies: { site: broken, purging, motd: motd('1') } },
      'allow-failures',
    );
    await expect.poll(() => host.read('/motd')).toBe('1');
    await host.command('check');
    expect(host.read('/conf.d/web')).toBe('web');

    await fleet.apply({ policies: { motd: motd('2') } });
    expect(host.read('/conf.d/web')).toBeUndefined();
  });
});

test("a purge leaves the file of a policy that has never come through, and of another namespace's", async () => {
  const { fleet, host } = await oneHost();
  await fleet.api.call('POST /namespaces', { name: 'team', grants: [{ name: '*' }] });
  const blocked = (name: string) => policy([file(name, 'new')], { requires: ['facts.custom.ready is defined'] });
  for (const name of ['ours', 'theirs', 'stray']) host.write(`/conf.d/${name}`, 'by hand');
  await fleet.in('team').apply({ policies: { app: blocked('/conf.d/theirs') } }, '');
  await fleet.apply({ policies: { app: blocked('/conf.d/ours'), purging } }, '');

  await expect.poll(() => host.read('/conf.d/stray')).toBeUndefined();
  expect([host.read('/conf.d/ours'), host.read('/conf.d/theirs')]).toEqual(['by hand', 'by hand']);
});

describe('two namespaces with commands of one name', () => {
  test('each get their own notifications', async () => {
    const { fleet, host } = await oneHost();
    await fleet.api.call('POST /namespaces', { name: 'team', grants: [{ name: '*' }] });
    const site = (name: string, content: string, before: object[] = []) =>
      siteOf(file(`/${name}.conf`, content, { notify: 'exec:reload' }), ...before, {
        ...logging('reload', name),
        after: before.length > 0 ? 'exec:gate' : undefined,
      });
    await fleet.apply(site('ours', '1'));
    await fleet.in('team').apply(site('theirs', '1'));
    host.remove('/log');

    // The gate keeps our reload owed, while the other namespace comes to its own.
    await fleet.apply(site('ours', '2', [gate]), '');
    await caughtUp(fleet, host, 'failed');
    await host.command('check');
    expect(host.linesOf('/log')).toEqual([]);
    host.write('/open', '');
    await fleet.trueup.text('hosts', 'retry', 'a');
    await caughtUp(fleet, host);
    expect(host.linesOf('/log')).toEqual(['ours']);
  });

  test('each run theirs once', async () => {
    const { fleet, host } = await oneHost();
    await fleet.api.call('POST /namespaces', { name: 'team', grants: [{ name: '*' }] });
    const site = (name: string) =>
      siteOf({ type: 'exec', name: 'migrate', command: 'echo $WHO >> log', env: { WHO: name } });
    await fleet.apply(site('ours'));
    await fleet.in('team').apply(site('theirs'));
    await host.command('check');

    expect(host.linesOf('/log')).toEqual(['ours', 'theirs']);
  });
});

test('a retry that was given before a command was interrupted does not run it again', async () => {
  const { fleet, host } = await oneHost();
  const command = 'echo run >> log; for i in $(seq 1200); do test -e go && break; sleep 0.05; done';
  await fleet.apply(siteOf(gate, { type: 'exec', name: 'migrate', command, after: 'exec:gate' }), '');
  await caughtUp(fleet, host, 'failed');
  await host.stop();
  await fleet.trueup.text('hosts', 'retry', 'a');
  await fleet.server.stop();
  host.write('/open', '');
  host.start();
  await expect.poll(() => host.linesOf('/log')).toEqual(['run']);
  await host.kill();
  host.write('/go', '');

  await fleet.server.start();
  host.start();
  const outcomes = async () =>
    (await fleet.operations()).filter(({ resource }) => resource === 'exec:migrate').map(({ outcome }) => outcome);
  await expect.poll(outcomes).toContain('unknown');
  await caughtUp(fleet, host, 'failed');
  await host.command('check');
  expect(host.linesOf('/log')).toEqual(['run']);

  await fleet.trueup.text('hosts', 'retry', 'a');
  await caughtUp(fleet, host);
  expect(host.linesOf('/log')).toEqual(['run', 'run']);
});

describe('trueup local', () => {
  function machine() {
    const cwd = temporaryFolder();
    const trueup = trueupIn({ cwd });
    return async (policies: object, files = {}) => {
      writeFiles(cwd, { 'site.json': JSON.stringify({ policies }), ...files });
      const { stdout } = await trueup.run('local', 'site.json', '--root', 'root', '--json');
      const { changes, failures } = JSON.parse(stdout);
      return {
        changes: changes.map(({ policy, action, resource }) => `${policy} ${action} ${resource}`),
        failures: failures.map(({ policy, resource }) => `${policy} ${resource}`),
      };
    };
  }

  test('lets the policy that was there win a conflict, until it leaves', async () => {
    const run = machine();
    const [web, api] = ['web', 'api'].map((content) => policy([file('/app.conf', content)]));
    await run({ web });

    for (const _ of [1, 2]) expect(await run({ api, web })).toEqual({ changes: [], failures: ['api file:/app.conf'] });
    expect(await run({ api })).toEqual({ changes: ['api update file:/app.conf'], failures: [] });
  });

  test('lets a policy that no longer compiles keep its file from a rival', async () => {
    const run = machine();
    await run({ web: policy([file('/app.conf', 'web')]) });
    const site = { api: policy([file('/app.conf', 'api')]), web: policy([file('/app.conf', '{{ host.labels.no }}')]) };

    expect(await run(site)).toEqual({ changes: [], failures: ['web policy:web', 'api file:/app.conf'] });
  });

  test('goes by the `on_remove` of a policy that could not run', async () => {
    const run = machine();
    const resources = [file('/app.conf', 'web')];
    await run({ web: reverting(resources) });
    await run({ web: policy(resources, { requires: ['host.labels.ready is defined'] }) });

    expect((await run({ motd: motd('1') })).changes).toEqual(['motd create file:/motd']);
  });

  test("neither reverts nor purges the file of a renamed policy that can't run", async () => {
    const run = machine();
    const resources = [file('/conf.d/web', 'web')];
    await run({ web: reverting(resources), purging });
    const site = { site: reverting(resources, { requires: ['host.labels.ready is defined'] }), purging };

    for (const _ of [1, 2]) expect(await run(site)).toEqual({ changes: [], failures: ['site policy:site'] });
    expect((await run({ motd: motd('1') })).changes).toContain('web delete file:/conf.d/web');
  });
});
