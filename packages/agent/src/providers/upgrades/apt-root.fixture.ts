import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { buildDebSuite, type TestDeb } from '../../../../../test/guest/package-repositories.ts';
import { temporaryFolder } from '../../../../../test/support/temporary-folder.ts';
import type { RunCommand } from '../../host/process/command.ts';
import { createRunCommand } from '../../host/run-command.ts';

export const aptRootNeeds = ['root', 'apt-get', 'dpkg-deb', 'dpkg-scanpackages'];

/** A root with a package database and sources of its own, and a `run` whose apt and dpkg know no other. */
export function aptRoot(installed: TestDeb[], suites: Record<string, TestDeb[]>) {
  const root = temporaryFolder();
  const folders = ['etc/apt/apt.conf.d', 'etc/apt/preferences.d', 'var/cache/apt', 'var/log/apt', 'var/lib/dpkg'];
  for (const folder of [...folders, 'var/lib/apt/lists/partial']) mkdirSync(`${root}/${folder}`, { recursive: true });
  const dpkgOptions = [
    `--root=${root}`,
    `--log=${root}/var/log/dpkg.log`,
    '--force-script-chrootless',
    '--force-unsafe-io',
  ];
  const settings = [
    `Dir "${root}";`,
    `Dir::State::status "${root}/var/lib/dpkg/status";`,
    'APT::Sandbox::User "root";',
    ...dpkgOptions.map((option) => `DPkg::Options:: "${option}";`),
  ];
  writeFileSync(`${root}/apt.conf`, settings.join('\n'));
  const env = { APT_CONFIG: `${root}/apt.conf`, DPKG_ROOT: root, DPKG_ADMINDIR: `${root}/var/lib/dpkg` };
  const shell = (script: string): string =>
    execFileSync('sh', ['-ec', script], { cwd: root, env: { ...process.env, ...env }, stdio: 'pipe' })
      .toString()
      .trim();

  for (const [suite, debs] of Object.entries({ installed, ...suites })) {
    buildDebSuite(`${root}/srv/${suite}`, `${root}/work/${suite}`, debs, suite);
  }
  const sources = Object.keys(suites).map((suite) => `deb [trusted=yes] file:${root}/srv/${suite} ./\n`);
  writeFileSync(`${root}/etc/apt/sources.list`, sources.join(''));
  shell(`dpkg ${dpkgOptions.join(' ')} --install srv/installed/*.deb`);

  const runThere = createRunCommand({ root });
  const run: RunCommand = (command) => runThere({ ...command, env: { ...command.env, ...env } });
  return { root, run, shell };
}
