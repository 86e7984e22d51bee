// The tests share one root, and build on what earlier ones left.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { findPackageDatabase } from '@trueup/agent/host/package-databases';
import { installedRpms, readDnfUpdates } from '@trueup/agent/host/updates/dnf-updates';
import { drive } from '@trueup/agent/providers/contract/drive';
import { packageProvider } from '@trueup/agent/providers/packages/package';
import type { ProviderContext } from '@trueup/agent/providers/provider';
import { packageUpgradeProvider } from '@trueup/agent/providers/upgrades/package-upgrade';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { addSecurityAdvisory, buildRpmRepository, repositoryTools } from '../guest/package-repositories.ts';
import { describeWith } from '../support/requirements.ts';
import { dnf5Root, dnf5RootNeeds } from './dnf5-root.ts';

const both = (name: string, tags?: string) => [{ name }, { name, version: '2.0', tags }];
const rpms = [
  ...['plain', 'base', 'forebear', 'up-needed', 'up-victim', 'hidden'].map((name) => ({ name })),
  ...['pinned', 'python3.11', 'up-fix', 'up-locked', 'up-excluded'].flatMap((name) => both(name)),
  { name: 'editor-full', tags: 'Provides: editor\n' },
  { name: 'dependent', tags: 'Requires: base\n' },
  { name: 'heir', tags: 'Obsoletes: forebear\n' },
  { name: 'unsolvable', tags: 'Requires: nothing-has-this\n' },
  ...both('up-needy', 'Requires: up-needed\n'),
  ...both('up-rival', 'Obsoletes: up-victim\n'),
  // dpkg would order these two the other way round.
  ...['1.el9', '1.13.el9'].map((version) => ({ name: 'core', version })),
];

describeWith([...dnf5RootNeeds, ...repositoryTools], 'dnf 5', () => {
  let root: string;
  let context: ProviderContext;
  const inRoot = (...argv: string[]) => execFileSync('chroot', [root, ...argv], { stdio: 'pipe' }).toString();
  const installed = (...names: string[]) =>
    inRoot('rpm', '-qa', ...names)
      .split(/\s+/)
      .filter(Boolean)
      .sort();
  const install = (...files: string[]) =>
    inRoot('rpm', '-i', '--nosignature', ...files.map((file) => `/srv/rpms/noarch/${file}-1.noarch.rpm`));
  const driving =
    (provider: typeof packageProvider, mode: 'enforce' | 'preview') => (batch: Record<string, object>) => {
      const resources = Object.entries(batch).map(([name, spec]) => ({ name, spec: { manager: 'dnf', ...spec } }));
      return drive(provider, context, { type: provider.type, mode, resources });
    };
  const [enforce, preview] = [driving(packageProvider, 'enforce'), driving(packageProvider, 'preview')];
  const upgrade = async (spec: object) => (await driving(packageUpgradeProvider, 'enforce')({ all: spec }))[0];

  beforeAll(() => {
    root = mkdtempSync(`${tmpdir()}/trueup-dnf5-`);
    context = dnf5Root(root);
    buildRpmRepository(`${root}/srv/rpms`, `${root}/srv/work`, rpms);
    addSecurityAdvisory(`${root}/srv/rpms`, `${root}/srv/work`, 'up-fix', '2.0');
    writeFileSync(`${root}/etc/yum.repos.d/test.repo`, '[test]\nname=test\nbaseurl=file:///srv/rpms\ngpgcheck=0\n');
    // Settings that must not change an outcome, and a list that dnf 4 left behind.
    const settings = 'color=always\nskip_unavailable=1\nskip_broken=1\nskip_if_unavailable=1\nexcludepkgs=hidden\n';
    writeFileSync(`${root}/etc/dnf/dnf.conf`, `[main]\n${settings}`);
    mkdirSync(`${root}/etc/dnf/plugins`, { recursive: true });
    writeFileSync(`${root}/etc/dnf/plugins/versionlock.list`, 'plain-0:1.0-1.*\n');
  }, 900_000);
  afterAll(() => rmSync(root, { recursive: true, force: true }));

  test('each package of a batch gets its own outcome, and a second run changes nothing', async () => {
    const good = { plain: {}, editor: {} };

    const outcomes = await enforce({ ...good, plian: {}, pinned: { version: '9' }, hidden: {}, unsolvable: {} });

    expect(outcomes.map(({ error }) => error)).toEqual([
      undefined,
      undefined,
      'No repository has a package named plian.',
      'No repository has that version of pinned.',
      'An exclude, a version lock or a module of dnf hides hidden.',
      expect.stringContaining('nothing provides nothing-has-this'),
    ]);
    expect(installed()).toEqual(['editor-full-1.0-1.noarch', 'plain-1.0-1.noarch']);
    expect(await enforce(good)).toEqual([{}, {}]);
    expect((await preview({ plian: {} }))[0].diff).toMatch(/is unknown: No match for argument: plian$/);
  });

  test('a version is held, moved and released', async () => {
    const locks = () => readFileSync(`${root}/etc/dnf/versionlock.toml`, 'utf8').match(/(?<=^value = ").*(?=")/gm);
    expect((await enforce({ pinned: { version: '2.0', hold: true } }))[0].error).toBeUndefined();
    expect((await enforce({ pinned: { version: '1.0' } }))[0].error).toMatch(/is held/);

    const moved = { pinned: { version: '1.0-1', hold: true } };
    expect(await enforce(moved)).toEqual([{ action: 'update', diff: '0:2.0-1 -> 1.0-1' }]);
    expect([installed('pinned'), locks()]).toEqual([['pinned-1.0-1.noarch'], ['1.0-1']]);
    expect(await enforce(moved)).toEqual([{}]);

    expect(await enforce({ pinned: { hold: false } })).toEqual([{ action: 'update', diff: 'hold: true -> false' }]);
    expect(locks()).toBeNull();
    expect(await enforce({ pinned: { state: 'absent' } })).toEqual([{ action: 'delete', diff: '0:1.0-1 -> removed' }]);
  });

  test('a diff names what a change removes, and an upgrade removes nothing', async () => {
    install('forebear-1.0', 'base-1.0', 'dependent-1.0', 'python3.11-1.0');
    const batch = { heir: {}, base: { state: 'absent' }, 'python3.11': { version: '2.*' } };

    const outcomes = await enforce(batch);

    expect(outcomes.map(({ error, removes }) => error ?? removes)).toEqual([
      ['package:forebear'],
      ['package:dependent'],
      undefined,
    ]);
    expect(installed('heir', 'forebear', 'base', 'dependent', 'python*')).toEqual([
      'heir-1.0-1.noarch',
      'python3.11-2.0-1.noarch',
    ]);
    expect(await enforce(batch)).toEqual([{}, {}, {}]);
  });

  test("only_upgrade follows rpm's order from level 2, and never goes back", async () => {
    install('core-1.el9');
    const actionAt = async (level: number | undefined, version: string) => {
      const spec = { manager: 'dnf', version, only_upgrade: true };
      const resource = { id: 'package:core', type: 'package', name: 'core', spec, level };
      const [observed] = await packageProvider.observe([resource], context, [false]);
      return packageProvider.diff(resource, observed, false)?.action;
    };
    expect([await actionAt(undefined, '1.13.el9'), await actionAt(2, '1.13.el9')]).toEqual([undefined, 'update']);

    await enforce({ core: { version: '1.13.el9' } });

    expect([await actionAt(undefined, '1.el9'), await actionAt(2, '1.el9')]).toEqual([undefined, undefined]);
  });

  test("a change touches a watched file and the database's stamp, and reading touches neither", async () => {
    const stamp = async () => (await findPackageDatabase(root))?.stamp;
    const before = await stamp();
    await preview({ plain: { state: 'absent' } });
    expect(await stamp()).toBe(before);

    inRoot('rpm', '-e', 'plain');

    expect(await stamp()).not.toBe(before);
    const watched = packageProvider.watches({ spec: { manager: 'dnf' } }).map(({ path }) => root + path);
    expect(watched).toContain((await findPackageDatabase(root))?.file);
  });

  test('it makes security updates, then all but those that are locked, excluded or would remove a package', async () => {
    install(...['fix', 'locked', 'excluded', 'needy', 'rival', 'victim'].map((name) => `up-${name}-1.0`));
    inRoot('dnf', 'versionlock', 'add', 'up-locked');
    // Its commands run in the root already, where they need no --installroot.
    const run: typeof context.run = (command) =>
      context.run({ ...command, argv: command.argv.filter((word) => !word.startsWith('--installroot')) });
    const { updates } = await readDnfUpdates({ root, run }, await installedRpms(run));
    expect(Object.fromEntries(updates.map(({ name, security }) => [name, security]))).toEqual({
      ...{ 'up-fix': true, 'up-locked': false, 'up-excluded': false, 'up-needy': false, 'up-rival': false },
    });

    const fix = 'up-fix: 1.0-1 -> 2.0-1';
    expect(await upgrade({ security_only: true })).toEqual({ action: 'run', diff: fix, message: fix });
    expect(await upgrade({ security_only: true })).toEqual({});

    const lines = [
      'up-needed: absent -> 1.0-1',
      'up-needy: 1.0-1 -> 2.0-1',
      'kept back up-excluded at 1.0-1, not 2.0-1: excluded',
      'kept back up-locked at 1.0-1, not 2.0-1: held',
      'kept back up-rival at 1.0-1, not 2.0-1: it would remove up-victim',
    ].join('\n');
    expect(await upgrade({ exclude: ['*-ex*.noarch'] })).toEqual({ action: 'run', diff: lines, message: lines });

    rmSync(`${root}/srv/rpms`, { recursive: true });
    expect((await upgrade({})).error).toMatch(/^The package lists could not be refreshed/);
  });
});
