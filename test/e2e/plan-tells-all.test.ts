import { expect, test } from 'vitest';
import { type Fleet, startFleet } from '../support/fleet.ts';
import { file, policy, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { trueupIn, writeFiles } from '../support/trueup-command.ts';

const told = (plan) => plan.hosts[0].changes.map(({ action, resource }) => `${action} ${resource}`);

function planOf(fleet: Fleet, site: object) {
  writeFiles(fleet.folder, { 'site.json': JSON.stringify(site) });
  return fleet.trueup.run('plan', 'site.json', '--detailed-exitcode');
}

test('a site of only data names each policy that leaves, on offline hosts too', async () => {
  const fleet = await startFleet({ hosts: ['a', 'b'] });
  await fleet.apply({ policies: { db: policy([file('/db', '')], { target: 'b' }), web: policy([file('/web', '')]) } });
  await fleet.host('b').stop();
  await expect.poll(async () => (await fleet.states()).b).toMatch(/offline/);

  const { code, stdout } = await planOf(fleet, { data: { a: 1 } });
  expect(code).toBe(2);
  expect(stdout).toMatch(/^Policies that leave\n {2}db leaves 1 host: b\n {2}web leaves 2 hosts: a, b\n/);
  expect(stdout).toContain('2 policies leave; 3 resources no longer managed; 1 host offline.');
  const unmanaged = (policy: string) => ({ namespace: 'default', policy, resource: `file:/${policy}` });
  expect(await fleet.plan({ data: { a: 1 } })).toMatchObject({
    hosts: [{ name: 'a', changes: [], unmanaged: [unmanaged('web')] }],
    unanswered: [{ name: 'b', reverted: [], unmanaged: [unmanaged('db'), unmanaged('web')] }],
  });
});

test('removals, reverts and what is given up come before the other changes', async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  const host = fleet.host('a');
  host.write('/edited', 'by hand\n');
  host.write('/conf.d/stray', '');
  const revert = { on_remove: 'revert' };
  await fleet.apply(siteOf(file('/made', '', revert), file('/edited', 'ours\n', revert), file('/kept', '')));

  const { stdout } = await planOf(fleet, siteOf(file('/new', ''), { type: 'directory', name: '/conf.d', purge: true }));
  const lines = stdout.split('\n').map((line) => line.trim());
  expect(lines.filter((line) => /^([A-Z][a-z]+ [lo]|[-+~<!] [a-z]+ [a-z]+:|removes)/.test(line))).toEqual([
    'Removed or reverted',
    '< revert file:/edited  (app)',
    '- delete file:/made  (app)',
    '~ update directory:/conf.d  (app)',
    'removes /conf.d/stray',
    'No longer managed (it stays on the machine as it is)',
    '! unmanaged file:/kept  (app)',
    '+ create file:/new  (app)',
  ]);
});

test('a policy that is renamed gives up nothing, and one that loses `enforce` gives up all', async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  const resources = [file('/web', '')];
  await fleet.apply({ policies: { web: policy(resources) } });

  expect((await fleet.plan({ policies: { site: policy(resources) } })).hosts).toMatchObject([
    { changes: [], unmanaged: [] },
  ]);
  const paused = await fleet.plan({ policies: { web: policy(resources, { enforce: false }) } });
  expect(paused.hosts).toMatchObject([{ changes: [], unmanaged: [{ resource: 'file:/web' }] }]);
});

test('what lies behind a link that is to lead elsewhere is unknown', async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  fleet.host('a').write('/v1/app.conf', 'ours');
  fleet.host('a').write('/v2/conf.d/precious', '');
  const site = (target: string) =>
    siteOf({ type: 'symlink', name: '/current', target }, file('/current/app.conf', 'ours'), file('/other', ''), {
      type: 'directory',
      name: '/current/conf.d',
      purge: true,
    });
  await fleet.apply(site('v1'));

  expect(told(await fleet.plan(site('v1')))).toEqual([]);
  expect(told(await fleet.plan(site('v2')))).toEqual([
    'update symlink:/current',
    'unknown file:/current/app.conf',
    'unknown directory:/current/conf.d',
  ]);
});

test('a line in a file that is being reverted is unknown', async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  fleet.host('a').write('/hosts', 'own\n');
  await fleet.apply(siteOf(file('/hosts', 'db\n', { on_remove: 'revert' })));

  const { plan } = await fleet.apply(siteOf({ type: 'line', name: 'db', path: '/hosts', line: 'db' }));
  expect(told(plan)).toEqual(['update file:/hosts', 'unknown line:db']);
  expect(fleet.host('a').read('/hosts')).toBe('own\ndb\n');
});

test('a line that gets another text, and replaces none, gives up the one that stays', async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  fleet.host('a').write('/hosts', '');
  const site = (line: string, rest = {}) => siteOf({ type: 'line', name: 'db', path: '/hosts', line, ...rest });
  await fleet.apply(site('db 1'));

  expect((await fleet.plan(site('db 2'))).hosts[0].unmanaged).toMatchObject([{ resource: 'line:db' }]);
  expect((await fleet.plan(site('db 2', { match: '^db ' }))).hosts[0].unmanaged).toEqual([]);
});

test('what a blocked policy drops comes first, and counts as a change until it is applied', async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  const staying = file('/staying', '');
  await fleet.apply(siteOf(staying, file('/made', '', { on_remove: 'revert' }), file('/kept', '')));
  const blocked = { policies: { app: policy([staying], { requires: ['host.labels.ready is defined'] }) } };

  const { code, stdout } = await planOf(fleet, blocked);
  expect(code).toBe(2);
  expect(stdout).toMatch(/^Removed or reverted\n.*file:\/made.*No longer managed.*file:\/kept.*Blocked/s);
  await fleet.trueup.text('apply', 'site.json', '--yes');
  expect((await planOf(fleet, blocked)).code).toBe(0);
});

test('a new command with a guard is shown with its text, and with why it is unknown', async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  const { stdout } = await planOf(
    fleet,
    siteOf({ type: 'exec', name: 'init', command: 'init-db', unless: 'touch asked' }),
  );

  expect(stdout).toMatch(/unknown exec:init.*\n +\$ init-db\n +Its guards are new or changed/);
  expect(fleet.host('a').read('/asked')).toBeUndefined();
});

test('a guard that says no is unknown, if an earlier change may turn it', async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  const site = (version: string) =>
    siteOf(file('/wanted', version), {
      type: 'exec',
      name: 'copy',
      command: 'cp wanted had',
      unless: 'cmp wanted had',
    });
  await fleet.apply(site('1'));

  expect(told(await fleet.plan(site('1')))).toEqual([]);
  expect(told(await fleet.plan(site('2')))).toEqual(['update file:/wanted', 'unknown exec:copy']);
});

test('the readers of a value that a command sets anew are unknown', async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  const site = (token: string) =>
    siteOf(
      { type: 'exec', name: 'make', command: `echo ${token}`, remember: 'token' },
      file('/token', '{{ store.token }}'),
    );
  await fleet.apply(site('1'));
  await expect.poll(() => fleet.host('a').read('/token')).toBe('1');

  expect(told(await fleet.plan(site('2')))).toEqual(['run exec:make', 'unknown file:/token']);
});

test('a blocked policy names what it will change when it goes', async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  const site = { policies: { app: policy([file('/app', '')], { requires: ['host.labels.ready is defined'] }) } };

  expect((await planOf(fleet, site)).stdout).toMatch(/Blocked\n +a +app: .*\n +\? unknown file:\/app/);
});

test("a file that leaves for another namespace's purge is shown as deleted", async () => {
  const fleet = await startFleet({ hosts: ['a'] });
  await fleet.api.call('POST /namespaces', { name: 'team', grants: [{ name: '*' }] });
  await fleet.in('team').apply(siteOf(file('/conf.d/team', '')));
  await fleet.apply(siteOf({ type: 'directory', name: '/conf.d', purge: true }));

  expect(told(await fleet.in('team').plan(siteOf()))).toEqual(['delete file:/conf.d/team']);
});

test('trueup local --check tells what it would give up', async () => {
  const cwd = temporaryFolder();
  const run = (site: object, ...flags: string[]) => {
    writeFiles(cwd, { 'site.json': JSON.stringify(site) });
    return trueupIn({ cwd }).run('local', 'site.json', '--root', 'root', '--detailed-exitcode', ...flags);
  };
  await run(siteOf(file('/app', '')));

  const { code, stdout } = await run({ data: { a: 1 } }, '--check');
  expect(code).toBe(2);
  expect(stdout).toContain('! unmanaged file:/app');
});
