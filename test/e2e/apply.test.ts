import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { describeWith } from '../support/requirements.ts';
import { writeFiles } from '../support/trueup-command.ts';
import { everywhere, file, startWebHosts } from './command-line.fixture.ts';

const motd = (text) => ({ policies: { base: everywhere(file('/motd', `${text}\n`)) } });
const refusal = (words) => ({ code: 1, stderr: expect.stringContaining(words) });

test('a change is planned, reviewed, applied and rolled back', async () => {
  const { trueup, declare, apply, host, folder } = await startWebHosts(['web-1', 'web-2']);
  await apply(motd('one'), '-m', 'The first');
  declare(motd('two'));
  const planned = await trueup.run('plan', 'site', '--detailed-exitcode');
  expect(planned).toMatchObject({ code: 2, stderr: '' });
  expect(planned.stdout).toMatch(
    /^2 hosts: web-1, web-2\n {2}~ update file:\/motd.*-one\n +\+two\n\n2 changes on 2 of 2 hosts/s,
  );
  expect(await trueup.run('apply', 'site')).toMatchObject(refusal('no terminal to ask on. Add --yes'));
  const rival = await trueup.json('plan', 'site');

  declare(motd('not reviewed'));
  const [, id] = /--plan (\S+)/.exec(planned.stdout);
  expect(await trueup.run('apply', 'site', '--plan', id, '--yes')).toMatchObject(refusal('differs from the one'));
  const applied = await trueup.json('apply', '--plan', id, '--yes', '--wait');
  expect(applied).toMatchObject({ revision: 2, plan: { id }, progress: { succeeded: true, states: { converged: 2 } } });
  expect(host('web-2').read('/motd')).toBe('two\n');
  expect(await apply(motd('two'))).toContain('Nothing to apply');
  expect(await trueup.text('history', '2')).toMatch(/-.*one.*\n.*\+.*two/);

  expect(await trueup.run('rollback')).toMatchObject(refusal('Add --yes'));
  for (const list of ['drift', 'blocked']) {
    expect(await trueup.run(list, '--host', 'web-9')).toMatchObject(refusal('There is no host "web-9"'));
  }
  expect(await trueup.text('rollback', '--yes', '--wait')).toBe('Rolled back to revision 1.\n2 hosts converged.\n');
  expect(host('web-1').read('/motd')).toBe('one\n');
  expect(await trueup.run('apply', '--plan', rival.id, '--yes')).toMatchObject(refusal('has moved since'));
  expect(await trueup.text('history')).toMatch(
    /rollback to revision 1.*\n.*apply revision 2.*rolled-back.*\n.*The first/,
  );

  writeFiles(folder, { 'site/more/bad.yaml': 'polices: {}\n' });
  expect(await trueup.run('apply', './site', '--yes')).toMatchObject({
    ...refusal('./site/more/bad.yaml:1:1  '),
    stdout: '',
  });
});

test('failures, drift and offline hosts stop an apply as the flags say', async () => {
  const { trueup, declare, apply, host, states } = await startWebHosts(['web-1', 'web-2']);
  const data = { hosts: { 'web-1': { data: { word: 'known' } } } };
  declare({ ...motd('{{ data.word }}'), ...data });
  const planned = await trueup.run('plan', 'site', '--json', '--detailed-exitcode');
  expect(planned.code).toBe(1);
  expect(JSON.parse(planned.stdout).failures).toMatchObject([{ host: 'web-2', reason: 'compile' }]);
  expect(await trueup.run('apply', 'site', '--yes')).toMatchObject({
    ...refusal('--allow-failures'),
    stdout: expect.stringMatching(/web-2 +compile +.*site\/site\.json:\d+/),
  });
  expect(await trueup.run('apply', 'site', '--yes', '--wait', '--allow-failures')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Not converged\n +web-2 +failed/),
  });

  await apply(motd('enforced'));
  await trueup.text('hosts', 'pause', 'web-1');
  await expect.poll(states).toEqual({ 'web-1': 'paused', 'web-2': 'converged' });
  await trueup.text('apply', 'site', '--yes', '--wait');
  host('web-1').write('/motd', 'by hand\n');
  await host('web-2').stop();
  await expect.poll(states).toEqual({ 'web-1': 'paused', 'web-2': 'converged offline' });
  declare(motd('next'));
  expect(await trueup.run('apply', 'site', '--yes', '--fail-on-drift')).toMatchObject(refusal('--fail-on-drift'));
  const stopped = await trueup.run('apply', 'site', '--yes', '--require-all', '--json');
  expect(JSON.parse(stopped.stdout)).toMatchObject({ error: { code: 'gate-refused' }, plan: { offline: ['web-2'] } });
  expect(await apply(motd('next'))).toMatch(/Not converged\n +web-1 +paused.*\n +web-2 +pending.*offline/);
});

test('a wait times out naming who is behind, and outlives a restart of the server', async () => {
  const fleet = await startWebHosts(['web-1']);
  const slow = {
    type: 'exec',
    name: 'slow',
    command: 'until [ -e go ] || [ ! -e "$TRUEUP_ROOT" ]; do sleep 0.1; done',
    timeout: '3m',
  };
  fleet.declare({ policies: { base: everywhere(slow) } });
  expect(await fleet.trueup.run('apply', 'site', '--yes', '--wait', '--timeout', '1s')).toMatchObject(
    refusal('Timed out after 1s'),
  );

  const following = fleet.trueup.start('events', '--follow', '--json', '--type', 'revision');
  await following.shows('revision 1');
  fleet.declare({ policies: { base: everywhere(slow, file('/motd', 'done')) } });
  const waiting = fleet.trueup.start('apply', 'site', '--yes', '--wait');
  await waiting.shows('Applied revision 2');
  await fleet.server.kill();
  await fleet.server.start();
  await expect.poll(fleet.states).toEqual({ 'web-1': 'converging' });
  fleet.host('web-1').write('/go', '');
  expect(await waiting.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('1 host converged.') });

  await fleet.apply(motd('three'));
  await following.shows('revision 3');
  const messages = following.output.stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).message);
  expect(messages).toEqual([1, 2, 3].map((number) => expect.stringContaining(`revision ${number}`)));
});

describeWith(['script'], 'on a terminal', () => {
  test('apply shows a coloured diff and asks, and a rollout can be steered', async () => {
    const { trueup, declare, host } = await startWebHosts(['web-1', 'web-2']);
    const answer = async (keys, ...words) => {
      const asking = trueup.inTerminal(...words);
      await asking.shows('[y/N]');
      asking.child.stdin.write(keys);
      return asking;
    };
    declare({ ...motd('hello'), rollout: { canary: 1, soak: '1h', step_timeout: '2h' } });
    const declined = await (await answer('\n', 'apply', 'site')).ended;
    expect(declined).toMatchObject({ code: 1, stdout: expect.stringContaining('Cancelled. Nothing was changed.') });
    expect(declined.stdout).toContain('\x1b[32m+hello\x1b[39m');
    expect((await trueup.json('history')).history).toEqual([]);

    const applying = await answer('y\n', 'apply', 'site', '--wait');
    await applying.shows('Rolling out (canary)');
    await expect.poll(() => trueup.text('rollout', 'status')).toMatch(/Step +1 \(canary\), its soak ends in/);
    expect(await trueup.run('apply', 'site', '--yes')).toMatchObject(refusal('rollout abort'));
    expect(await trueup.text('rollout', 'pause')).toContain('is paused');
    expect((await applying.ended).stdout).toContain('The rollout is paused');
    expect(await trueup.json('rollout', 'resume')).toMatchObject({ rollout: { state: 'running' } });
    expect(await trueup.json('rollout', 'abort')).toMatchObject({ rollout: { state: 'aborted' } });
    expect([host('web-1').read('/motd'), host('web-2').read('/motd')]).toEqual(['hello\n', undefined]);

    expect((await (await answer('yes\n', 'rollback', '--wait')).ended).code).toBe(0);
    expect(host('web-1').read('/motd')).toBeUndefined();
  });

  test('a rollback whose question a newer apply has overtaken changes nothing', async () => {
    const fleet = await startFleet();
    await fleet.apply(motd('mine'));
    const asking = fleet.trueup.inTerminal('rollback');
    await asking.shows('[y/N]');
    await fleet.apply(motd('theirs'));
    asking.child.stdin.write('y\n');
    expect(await asking.ended).toMatchObject({ code: 1, stdout: expect.stringContaining('A newer change') });
    expect((await fleet.history()).map(({ kind }) => kind)).toEqual(['apply', 'apply']);
  });
});
