import { existsSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { describeWithEachRelease, type Release } from '../support/releases.ts';
import { file } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { type Build, thisBuild, trueupIn, writeFiles } from '../support/trueup-command.ts';
import { recordProvider } from './record-provider.fixture.ts';
import { gated, logged } from './released-fleet.fixture.ts';
import { filesUnder } from './snapshots.fixture.ts';

function machine(release: Release, flags: string[]) {
  const cwd = temporaryFolder();
  const root = path.join(cwd, 'root');
  writeFiles(cwd, { password: 'hunter2', 'site/files/record.cjs': recordProvider(release) });
  writeFiles(root, { 'logs/.keep': '', 'etc/borrowed': 'original', 'records/www': 'original' });
  const words = ['local', 'site', '--root', 'root', '--state-dir', 'state', '--secret', 'password=password', ...flags];
  const read = (name: string) => (existsSync(`${root}/${name}`) ? readFileSync(`${root}/${name}`, 'utf8') : undefined);
  return {
    root,
    read,
    runs: (log: string) => read(`logs/${log}`)?.match(/\n/g)?.length ?? 0,
    declare(...resources: object[]) {
      const providers = { record: { program: 'record.cjs', schema: { properties: { value: {}, state: {} } } } };
      const policies = { app: { target: 'all', on_remove: 'revert', resources } };
      writeFiles(cwd, { 'site/site.json': JSON.stringify({ providers, policies }) });
    },
    start: (build: Build) => trueupIn({ cwd }, build).start(...words),
    async run(build: Build, ...more: string[]) {
      const { code, stdout } = await trueupIn({ cwd }, build).run(...words, ...more, '--json');
      return { code, ...JSON.parse(stdout) };
    },
  };
}

const nothing = { code: 0, changes: [], failures: [] };

describeWithEachRelease('a state folder of trueup local', (release) => {
  test.each([[[]], [['--namespace', 'shop']]])('opens with no change, and still reverts, with %j', async (flags) => {
    const host = machine(release, flags);
    const staying = [
      logged('setup'),
      logged('seal', 'seal', { command: "echo ran >> logs/seal # {{ secret('password') }}" }),
      logged('identify', 'identify', { command: 'echo ran >> logs/identify; echo id-$$', remember: 'id' }),
      file('/etc/id', '{{ store.id }}', { notify: 'exec:reload' }),
      logged('reload', 'reload', { on_notify: true }),
    ];
    host.declare(...staying, file('/etc/borrowed', 'managed'), { type: 'record', name: 'www', value: 'managed' });
    expect(await host.run(release)).toMatchObject({ code: 0 });
    const files = filesUnder(host.root);

    expect(await host.run(thisBuild, '--check')).toMatchObject(nothing);
    expect(await host.run(thisBuild)).toMatchObject(nothing);
    expect(await host.run(thisBuild)).toMatchObject(nothing);
    expect(filesUnder(host.root)).toEqual(files);

    host.declare(...staying);
    expect(await host.run(thisBuild)).toMatchObject({ code: 0 });
    expect(['etc/borrowed', 'records/www', 'logs/record'].map(host.read)).toEqual(['original', 'original', '1\n2\n']);
    expect(['setup', 'seal', 'identify', 'reload'].map(host.runs)).toEqual([1, 1, 1, 1]);
  });

  test('keeps an owed notification, and an interrupted command waits for --retry', async () => {
    const host = machine(release, []);
    host.declare(
      file('/etc/app', 'new', { notify: 'exec:reload' }),
      gated('migrate'),
      logged('reload', 'reload', { on_notify: true, after: 'exec:migrate' }),
    );
    writeFiles(host.root, { 'gates/migrate': '' });
    const killed = host.start(release);
    await expect.poll(() => host.runs('migrate')).toBe(1);
    killed.child.kill('SIGKILL');
    rmSync(path.join(host.root, 'gates/migrate'));
    await killed.ended;

    expect(await host.run(thisBuild)).toMatchObject({ code: 1 });
    expect(['migrate', 'reload'].map(host.runs)).toEqual([1, 0]);
    expect(await host.run(thisBuild, '--retry')).toMatchObject({ code: 0 });
    expect(await host.run(thisBuild)).toMatchObject(nothing);
    expect(['migrate', 'reload'].map(host.runs)).toEqual([2, 1]);
  });
});
