// What the file providers promise each other, with the real engine and watcher between them.
import { execFileSync } from 'node:child_process';
import { rmSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { file, policy, resource, startHost } from '../../packages/agent/src/engine/engine.fixture.ts';
import { describeWith } from '../support/requirements.ts';
import { publicKey } from './file-cases.ts';

async function hostWithRelease() {
  const host = await startHost();
  host.write('/release/bin/run', 'v1');
  host.write('/release/config', 'default');
  host.write('/release/logs/.keep', '');
  const blob = await host.blobs.keep(execFileSync('tar', ['-cC', host.real('/release'), '.']));
  await host.blobs.flush();
  return { host, blob };
}

test('a deleted key comes back by itself, and a purge of the home spares it', async () => {
  const host = await startHost();
  host.write('/etc/passwd', `ada:x:${process.getuid?.()}:${process.getgid?.()}::/home/ada:\n`);
  host.write('/home/ada/.ssh/authorized_keys', '# by hand\n');
  host.write('/home/ada/.ssh/stray', '');
  const key = resource('authorized_key', 'ada', { user: 'ada', key: publicKey });
  await host.apply([policy('keys', [resource('directory', '/home/ada', { purge: true }), key])]);
  expect(host.read('/home/ada/.ssh/authorized_keys')).toBe(`# by hand\n${publicKey}\n`);
  expect(host.read('/home/ada/.ssh/stray')).toBeUndefined();

  rmSync(host.real('/home/ada/.ssh'), { recursive: true });
  await host.reads('/home/ada/.ssh/authorized_keys', `${publicKey}\n`);
});

describeWith(['tar', 'git'], 'filled folders', () => {
  test('they are repaired by events, and a purge above and a file inside leave them in peace', async () => {
    const { host, blob } = await hostWithRelease();
    const commit = 'git init -q; git add .; git -c user.name=test -c user.email=test@example.test commit -qm v1';
    execFileSync('sh', ['-ec', commit], { cwd: host.real('/release') });
    const purge = resource('directory', '/opt', { purge: true });
    const archive = resource('archive', '/opt/packed', { blob });
    const git = resource('git', '/opt/cloned', { repository: host.real('/release') });
    const configs = [file('/opt/packed/config', 'mine'), file('/opt/cloned/config', 'mine')];
    await host.apply([policy('app', [...configs, purge, archive, git], { blobs: [blob] })]);

    for (const folder of ['/opt/packed', '/opt/cloned']) {
      host.write(`${folder}/bin/run`, 'broken');
      await host.reads(`${folder}/bin/run`, 'v1');
      await host.reads(`${folder}/config`, 'mine');
    }
    await host.engine.checkNow();
    host.forgetOperations();
    await host.engine.checkNow();
    expect([host.statuses(), host.operations()]).toEqual([{ app: 'converged' }, []]);

    await host.apply([policy('app', [purge, { ...archive, spec: {}, pending: 'A store key is unset.' }])]);
    await host.reads('/opt/cloned/bin/run', undefined);
    expect(host.read('/opt/packed/bin/run')).toBe('v1');
  });
});

describeWith(['root', 'tar'], 'owners', () => {
  test('a directory inside an archive keeps its own owner', async () => {
    const { host, blob } = await hostWithRelease();
    const archive = resource('archive', '/app', { blob, owner: '1234' });
    await host.apply([
      policy('app', [archive, resource('directory', '/app/logs', { owner: '4321' })], { blobs: [blob] }),
    ]);
    host.forgetOperations();
    await host.engine.checkNow();
    expect(host.operations()).toEqual([]);
    expect(['/app', '/app/bin', '/app/logs'].map((name) => statSync(host.real(name)).uid)).toEqual([1234, 1234, 4321]);
  });
});
