import type { JsonObject } from '@trueup/shared/json';
import { expect, test } from 'vitest';
import type { TestDeb } from '../../../../../test/guest/package-repositories.ts';
import { describeWith } from '../../../../../test/support/requirements.ts';
import { drive } from '../contract/drive.ts';
import { standaloneContext } from '../contract/standalone-context.ts';
import { aptRoot, aptRootNeeds } from './apt-root.fixture.ts';
import { packageUpgradeProvider } from './package-upgrade.ts';

const at = (version: string, ...names: string[]): TestDeb[] => names.map((name) => ({ name, version }));
const depending = (name: string, on: string): TestDeb => ({ name, version: '2.0', control: `Depends: ${on}\n` });

function machineWith(installed: TestDeb[], suites: Record<string, TestDeb[]>, policy: Record<string, JsonObject> = {}) {
  const { root, run, shell } = aptRoot(installed, suites);
  const declared = () => Object.entries(policy).map(([name, spec]) => ({ id: name, type: 'package', name, spec }));
  const task = {
    ...{ run: 'r1', halt: new AbortController().signal, leftMs: () => 0, commandEnded() {} },
    onHold: () => ['paused'],
  };
  const context = { ...standaloneContext({ root, stateDir: `${root}/state` }), run, declared, task };
  const resourcesOf = (spec: JsonObject) => [
    { id: 'all', type: 'package_upgrade', name: 'all', spec: { manager: 'apt', ...spec } },
  ];
  return {
    shell,
    versions: () => shell("dpkg-query -W -f '${Package}=${Version} '"),
    async upgrade(spec: JsonObject = {}) {
      const request = { type: 'package_upgrade', mode: 'enforce', resources: resourcesOf(spec) } as const;
      return (await drive(packageUpgradeProvider, context, request))[0];
    },
    remark: async (spec: JsonObject) =>
      packageUpgradeProvider.remark((await packageUpgradeProvider.observe(resourcesOf(spec), context))[0]),
  };
}

describeWith(aptRootNeeds, 'an upgrade with apt', () => {
  test("leaves one of Ubuntu's phased updates for its turn, unless a security update needs it", async () => {
    const phased = (name: string): TestDeb => ({ name, version: '2.0', control: 'Phased-Update-Percentage: 0\n' });
    const machine = machineWith(at('1.0', 'fixed', 'library', 'phased'), {
      'noble-updates': [phased('library'), phased('phased')],
      'noble-security': [depending('fixed', 'library (>= 2)')],
    });
    machine.shell(
      `echo 'APT::Machine-ID "1"; APT::Get::Never-Include-Phased-Updates "true";' >etc/apt/apt.conf.d/late`,
    );

    expect((await machine.upgrade({ security_only: true })).message).toBe('fixed: 1.0 -> 2.0\nlibrary: 1.0 -> 2.0');

    expect(await machine.remark({})).toMatch(/^kept back phased at 1.0, not 2.0/);
    expect(machine.versions()).toBe('fixed=2.0 library=2.0 phased=1.0');
  });

  test('brings what updates need, removes nothing, and says what it kept back', async () => {
    const installed = at('1.0', 'c++', 'kernel', 'held', 'db-server', 'on-db', 'rival', 'victim', 'pinned-by-admin');
    const updates = [
      ...at('2.0', 'c++', 'kernel-2', 'held', 'db-server', 'pinned-by-admin'),
      depending('kernel', 'kernel-2'),
      depending('on-db', 'db-server (>= 2)'),
      { name: 'rival', version: '2.0', control: 'Conflicts: victim\n' },
    ];
    const machine = machineWith(installed, { updates });
    machine.shell(`
      echo 'held hold' | dpkg --set-selections; apt-mark auto victim
      echo 'APT::Get::AutomaticRemove "true"; APT::Ignore-Hold "true";' >etc/apt/apt.conf.d/careless
      printf 'Package: pinned-by-admin\\nPin: version 1.0\\nPin-Priority: 900\\n' >etc/apt/preferences`);

    const outcome = await machine.upgrade({ exclude: ['db-*:all', 'kernel:i386'] });

    const keptBack = [
      'kept back db-server at 1.0, not 2.0: excluded',
      'kept back held at 1.0, not 2.0: held',
      expect.stringMatching(/^kept back on-db at 1.0, not 2.0: apt-get won't/),
      expect.stringMatching(/^kept back rival at 1.0, not 2.0: apt-get won't/),
    ];
    expect(outcome.diff.split('\n')).toEqual([
      'c++: 1.0 -> 2.0',
      'kernel-2: absent -> 2.0',
      'kernel: 1.0 -> 2.0',
      ...keptBack,
    ]);
    expect(outcome.message).toBe(outcome.diff);
    expect(machine.versions()).toBe(
      'c++=2.0 db-server=1.0 held=1.0 kernel=2.0 kernel-2=2.0 on-db=1.0 pinned-by-admin=1.0 rival=1.0 victim=1.0',
    );
    expect(machine.shell('apt-mark showhold; apt-mark showauto')).toBe('held\nkernel-2\nvictim');
    expect((await machine.remark({ exclude: ['db-*:all', 'kernel:i386'] })).split('\n')).toEqual(keptBack);
  });

  test("doesn't fight a policy or a hold, also through a dependency", async () => {
    const names = ['exact', 'range', 'beyond', 'minimum', 'holding', 'paused'];
    const updates = [...at('1.1', ...names, 'unwanted'), depending('app', 'unwanted')];
    const machine = machineWith(
      at('1.0', ...names, 'app'),
      { updates },
      {
        exact: { version: '1.0' },
        range: { version: '1.*' },
        beyond: { version: '1.0*' },
        minimum: { version: '1.0', only_upgrade: true },
        holding: { hold: true },
        unwanted: { state: 'absent' },
      },
    );

    expect((await machine.upgrade()).message).toContain('kept back exact at 1.0, not 1.1: a policy pins it to 1.0');
    expect(machine.versions()).toBe('app=1.0 beyond=1.0 exact=1.0 holding=1.0 minimum=1.1 paused=1.0 range=1.1');
  });

  test('for security takes a fix that a later update contains, and the updates that a fix needs', async () => {
    const machine = machineWith(at('1.0', 'fixed', 'overtaken', 'library', 'other'), {
      'test-security': [depending('fixed', 'library (>= 2)'), ...at('1.1', 'overtaken')],
      updates: at('2.0', 'overtaken', 'library', 'other'),
    });

    const { message } = await machine.upgrade({ security_only: true });

    expect(message).toBe('fixed: 1.0 -> 2.0\nlibrary: 1.0 -> 2.0\novertaken: 1.0 -> 2.0');
    expect(await machine.upgrade({ security_only: true })).toEqual({});
    expect(machine.versions()).toContain('other=1.0');
  });

  test('fails where it could not find out, and changes nothing', async () => {
    const machine = machineWith(at('1.0', 'app'), { updates: at('2.0', 'app') });
    expect((await machine.upgrade({ security_only: true })).error).toMatch(/^No package source of this host marks/);

    machine.shell('echo "deb [trusted=yes] file:$PWD/gone ./" >>etc/apt/sources.list');
    expect((await machine.upgrade()).error).toMatch(/^The package lists could not be refreshed[\s\S]*gone/);
    expect(machine.versions()).toBe('app=1.0');
  });

  test('that fails half way says how far it got, and the next one finishes it', async () => {
    const files = { 'DEBIAN/postinst': '#!/bin/sh\n[ -e "$DPKG_ROOT/works" ]\n' };
    const machine = machineWith(at('1.0', 'fragile'), { updates: [{ name: 'fragile', version: '2.0', files }] });

    expect((await machine.upgrade()).error).toMatch(/status 100[\s\S]*It got this far:\nfragile: 1.0 -> 2.0$/);

    machine.shell('touch works');
    expect((await machine.upgrade()).message).toBe('finished installing: fragile');
    expect(await machine.upgrade()).toEqual({});
  });
});
