import { expect, test } from 'vitest';
import { closedWindow, policy, startRolloutFleet } from '../support/rollout-fleet.ts';
import { joinScripted } from '../support/scripted-agent.ts';
import { joinReader } from '../support/scripted-reader.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { trueupIn, writeFiles } from '../support/trueup-command.ts';

const refusal = (words) => ({ code: 1, stderr: expect.stringContaining(words) });
const app = (content) => ({ app: policy('all', content) });
const webs = ['web-1', 'web-2', 'web-3'];

/** Real `trueup` processes, and scripted hosts that have revision 1. */
async function start(hosts: string[] | Record<string, object> = webs) {
  const fleet = await startRolloutFleet(hosts);
  await fleet.apply(app('one'));
  const cwd = temporaryFolder();
  const trueup = trueupIn({ cwd, env: { TRUEUP_CONFIG: `${fleet.server.dataDir}/admin.json` } });
  const declare = async (policies, rollout?) =>
    writeFiles(cwd, { 'site.json': JSON.stringify(await fleet.nextSite(policies, rollout)) });
  const apply = (...flags) => trueup.run('apply', 'site.json', '--yes', '--wait', ...flags);
  return { fleet, cwd, trueup, declare, apply };
}

test('an edit is tried on chosen hosts again and again, and then promoted', async () => {
  const { fleet, trueup, declare, apply } = await start();
  await declare(app('two'), { canary: 1 });
  const first = await apply('--limit', 'web-2');
  expect([first.code, fleet.have('app')]).toEqual([0, 'one two one']);
  expect(first.stdout).toMatch(/Step 1 +web-2 +canary for app\n +It waits for "trueup rollout promote".\n +Step 2/);
  expect(first.stdout).toContain('Limited to web-2: the other hosts were not previewed.');
  expect(first.stdout).toMatch(
    /waits to be promoted: 2 waiting, 1 healthy.\n\nNext\n +trueup plan site.json .*\n +trueup apply site.json --limit web-2 .*\n +trueup rollout promote .*\n +trueup rollback /,
  );
  expect(first.stdout).not.toContain('converged');
  expect(await trueup.text('plan', 'site.json')).toMatch(/2 hosts: web-1, web-3.*can't be applied while another/s);
  expect(await trueup.text('rollout', 'status')).toMatch(/Limit +web-2\n.*web-2 +1 +healthy +app\n/s);

  await declare(app('bad'), { canary: 1, on_failure: 'pause' });
  expect(await apply('--limit', 'web-2')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /web-2 failed.*\n\nNext\n +trueup apply site.json --limit .*\n +trueup rollback .*\n$/,
    ),
  });

  await declare(app('three'), { canary: 1 });
  const { id, hosts } = await trueup.json('plan', 'site.json', '--limit', 'web-2', '--limit', 'web-3');
  expect(hosts.map(({ name }) => name)).toEqual(['web-2', 'web-3']);
  expect(await apply('--plan', id, '--limit', 'web-1')).toMatchObject(refusal('made with --limit web-2,web-3'));
  expect(await apply('--plan', id)).toMatchObject({ code: 0 });
  expect(fleet.have('app')).toBe('one three three');

  expect(await trueup.text('rollout', 'promote', '--wait')).toBe(
    'The rollout of revision 4 goes on.\n3 hosts converged.\n',
  );
  expect(fleet.have('app')).toBe('three three three');
  expect(await trueup.run('rollout', 'promote')).toMatchObject(refusal('No rollout is under way'));
});

test('a limit that is empty or matches nothing changes nothing, and one that the change misses still applies', async () => {
  const { fleet, trueup, declare, apply } = await start();
  await declare({ ...app('one'), extra: policy('web-3', 'new') });
  for (const flags of [[''], [' ,'], ['web-1', '--limit', '']])
    expect(await apply('--limit', ...flags)).toMatchObject(refusal('It is empty'));
  expect(await apply('--limit', 'web-9', '--limit', 'web-1')).toMatchObject(refusal('"web-9" matches no host'));
  const { id } = await trueup.json('plan', 'site.json');
  expect(await apply('--plan', id, '--limit', 'web-1')).toMatchObject(refusal('made without --limit'));
  expect(await fleet.server.history()).toHaveLength(1);

  expect(await apply('--limit', 'web-1')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Revision 2 waits to be promoted: 1 waiting.'),
  });
  expect(fleet.have('extra')).toBe('- - -');
  expect(await trueup.json('rollout', 'promote', '--wait')).toMatchObject({ progress: { succeeded: true } });
  expect(fleet.have('extra')).toBe('- - new');
});

test('every command names a rollout that soaks, and its canary when that fails during a pause', async () => {
  const { fleet, trueup, declare, apply } = await start();
  await declare(app('two'), { canary: 1, soak: '1h', step_timeout: '2h', promote: 'manual' });
  const applied = await trueup.text('apply', 'site.json', '--yes');
  expect(applied).toMatch(/Each step soaks for 1h.*Next\n +trueup rollout promote/s);
  await expect.poll(fleet.open).toMatchObject([{ waits: { for: 'soak' } }]);

  const soaking =
    /revision 2 is running at step 1 \(canary\): 2 waiting, 1 healthy.\n.*\n +The soak ends at .* \(in (59m|1h).*\n +Waiting: web-2, web-3\n/;
  for (const words of [['status'], ['history'], ['hosts', 'show', 'web-3']])
    expect(await trueup.text(...words)).toMatch(soaking);
  expect(await trueup.text('status')).toMatch(/3 converged. Still open: the rollout of revision 2 \(2 waiting\).\n$/);
  expect(await trueup.json('status')).toMatchObject({
    hosts: webs.map((name) => ({ name, state: 'converged' })),
    rollouts: [{ kind: 'apply', revision: 2, waiting: ['web-2', 'web-3'] }],
  });
  expect(await trueup.text('hosts', 'show', 'web-1')).toContain('healthy in step 1, as the canary for app.');

  await trueup.text('rollout', 'pause');
  fleet.host('web-1').statusOf = () => 'failed';
  await fleet.host('web-1').report();
  await expect.poll(() => trueup.text('status')).toMatch(/is paused at step 1.*Failed: web-1\n/s);
  expect(await trueup.run('rollout', 'promote')).toMatchObject(refusal('nothing to promote'));
  expect(await apply()).toMatchObject(refusal('rollout abort'));
});

test('a wait for a window is told in the plan, in the log of the wait, and when that times out', async () => {
  const { trueup, declare, apply } = await start();
  await declare(app('two'), { canary: 1, windows: closedWindow() });
  const { code, stdout, stderr } = await apply('--timeout', '3s');
  const waiting = /maintenance window.\n +The next one opens at .* \(in [23]d.*\n +Waiting: web-1, web-2, web-3\n/;
  expect(code).toBe(1);
  expect(stderr).toMatch(waiting);
  expect(stdout).toMatch(waiting);
  expect(stdout).toMatch(/No maintenance window is open. The next opens at .*Revision 2 is not rolled out yet/s);
  expect(await trueup.text('rollout', 'status')).toMatch(/Step +none taken/);
});

test('with no canary, no step is called one, and an aborted step is interrupted', async () => {
  const { fleet, trueup, declare } = await start();
  await declare(app('slow'), { canary: 0, batch: 2 });
  expect(await trueup.text('apply', 'site.json', '--yes')).toMatch(/Step 1 +2 hosts: web-1, web-2\n/);
  await expect.poll(() => fleet.have('app')).toBe('slow slow one');
  expect(await trueup.text('status')).toContain('is running at step 1: ');
  await trueup.text('rollout', 'abort');
  expect(await trueup.text('rollout', 'status')).toMatch(/Step +1\nHosts +2 interrupted, 1 waiting/);
});

test('late hosts are named until they have caught up, and their failure fails the wait', async () => {
  const { fleet, trueup, declare, apply } = await start();
  await fleet.takeOffline('web-3');
  await declare(app('two'), { canary: 1 });
  const applied = await apply();
  expect(applied.code).toBe(0);
  expect(applied.stdout).toMatch(/Later, .*: web-3\n.*Still open: the catch-up with revision 2 \(1 waiting\).\n$/s);
  expect(await trueup.text('rollout', 'pause')).toContain('The catch-up with revision 2 is paused');
  await trueup.text('rollout', 'resume');

  fleet.host('web-3').statusOf = ({ revision }) => (revision === 2 ? 'failed' : 'converged');
  await fleet.bringBack('web-3');
  await expect.poll(fleet.open).toMatchObject([{ kind: 'catch-up', state: 'paused' }]);
  expect(await trueup.text('status')).toMatch(/The catch-up with revision 2 is paused.*Failed: web-3\n/s);
  expect(await trueup.text('rollout', 'status')).toMatch(/State +completed.*The catch-up with revision 2\n +paused/s);
  expect(await trueup.text('rollout', 'status', '--id', '2')).toContain('Failed: web-3');
  expect(await trueup.text('rollout', 'abort')).toContain('The late hosts keep what they have');
});

test('a wait fails when the hosts after the canary die, and counts no host that joins meanwhile', async () => {
  const { fleet, trueup, declare, apply } = await start();
  await declare({ ...app('one'), db: policy('web-*', 'two') }, { canary: 1, promote: 'manual' });
  expect(await apply()).toMatchObject({ code: 0, stdout: expect.stringContaining('waits to be promoted') });
  await fleet.join('other-1');
  expect(await trueup.text('rollout', 'promote', '--wait')).toContain('\n3 hosts converged.');

  await declare({ ...app('one'), db: policy('web-*', 'three') }, { canary: 1, batch: 1, step_timeout: '2s' });
  fleet.host('web-3').statusOf = () => {
    void fleet.host('web-2').disconnect();
    return 'converged';
  };
  const { code, stdout } = await apply();
  expect(code).toBe(1);
  expect(stdout).toMatch(/The rollout was rolled back: web-2 failed/);
  expect(stdout).not.toMatch(/hosts converged/);
});

test("what is suggested for another namespace's rollout acts on that one", async () => {
  const { fleet, cwd, trueup } = await start(['web-1']);
  await trueup.text('namespace', 'create', 'shop', '--hosts', 'web-*');
  fleet.host('web-1').statusOf = () => 'converged';
  writeFiles(cwd, { 'site.json': JSON.stringify(siteOf(file('/shop', ''))) });
  const applied = await trueup.text('apply', 'site.json', '-y', '--wait', '--limit', 'web-1', '--namespace', 'shop');
  expect(applied).toContain('trueup rollback --namespace shop ');
  expect(await trueup.text('status')).toMatch(/revision 1 in shop.*"trueup rollout promote --namespace shop"/s);
  expect(await trueup.json('status', '--namespace', 'default')).toMatchObject({ rollouts: [] });
});

test('inputs that are kept back are named with their cause, and --inputs steers them', async () => {
  const server = await startServerInProcess();
  const trueup = trueupIn({ env: { TRUEUP_CONFIG: `${server.dataDir}/admin.json` } });
  const readers = [await joinReader(server, 'lb-1'), await joinReader(server, 'lb-2')];
  const web = await joinScripted(server, 'web-1', { facts: { ip: 'a' } });
  const list = file('/list', "{{ fleet('web-*') | map(attribute='facts.ip') | join }}");
  await server.apply({ rollout: { inputs: 'staged' }, policies: { lb: { target: 'lb-*', resources: [list] } } });

  await web.report({ facts: { ip: 'bad' } });
  await expect.poll(() => readers[0].seen['/list']).toEqual(['a', 'bad', 'a']);
  expect(await trueup.text('status')).toMatch(
    /inputs is kept back.*web-1 changed \(facts.ip\).*"trueup rollout resume --inputs".*Failed: lb-1\n.*Still open: the change of inputs \(kept back, 1 failed\)/s,
  );
  expect(await trueup.text('rollout', 'status')).toMatch(/The change of inputs\n +kept back.*lb-1 +1 +failed +lb/s);
  expect(await trueup.text('rollout', 'resume', '--inputs')).toBe('The change of inputs goes on.\n');
  await expect.poll(() => readers[0].seen['/list']).toEqual(['a', 'bad', 'a', 'bad', 'a']);

  for (const reader of readers) reader.rejects = () => false;
  expect(await trueup.run('rollout', 'promote')).toMatchObject(refusal('promote --force'));
  expect(await trueup.text('rollout', 'promote', '--force', '--wait')).toMatch(/readers at once.\n\d hosts converged/);
  expect(readers.map((reader) => reader.has('/list'))).toEqual(['bad', 'bad']);
});
