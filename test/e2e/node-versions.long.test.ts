import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, statSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { offerBuiltSqlite } from '../support/built-sqlite.ts';
import { developerProxy } from '../support/developer-proxy.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, startProgram, thisBuild } from '../support/trueup-command.ts';

const versions = [
  { node: 20, npm: 10 },
  { node: 22, npm: 11 },
  { node: 24, npm: 12 },
];
const nobody = 65534;
const isRoot = process.getuid?.() === 0;
const asUser = isRoot ? ['setpriv', `--reuid=${nobody}`, `--regid=${nobody}`, '--clear-groups'] : [];
const minutes = 60_000;

/** A home with a clone of the latest commit, and nothing installed. */
function homeIn(folder: string): string {
  const home = `${folder}/home`;
  mkdirSync(home);
  execFileSync('git', ['clone', '--quiet', '--no-hardlinks', thisBuild.folder, `${home}/trueup`]);
  if (isRoot) execFileSync('chown', ['-R', `${nobody}:${nobody}`, home]);
  return home;
}

describeWith(['micromamba', 'git', 'npm', 'tar', 'g++', 'make', ...asUser.slice(0, 1)], 'an ordinary user', () => {
  test('can start, test and install one checkout while Node is upgraded under it', {
    timeout: 90 * minutes,
  }, async () => {
    const folder = temporaryFolder();
    chmodSync(folder, 0o755);
    const home = homeIn(folder);
    const cwd = `${home}/trueup`;
    const sqlite = `${cwd}/node_modules/better-sqlite3/build/Release/better_sqlite3.node`;
    const settings = {
      ...offerBuiltSqlite(folder),
      ...developerProxy,
      HOME: home,
      NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
      npm_config_registry: execFileSync('npm', ['config', 'get', 'registry'], { encoding: 'utf8' }).trim(),
      CFLAGS: '-O0',
      CXXFLAGS: '-O0',
      // A test that would be skipped fails.
      CI: 'true',
    };

    for (const { node, npm } of versions) {
      const prefix = `${folder}/node-${node}`;
      const install = [`${thisBuild.folder}/test/support/install-node`, `${node}`, `${npm}`, prefix];
      expect(await runProgram(install, { env: process.env })).toMatchObject({ code: 0 });
      const env = { ...settings, PATH: `${prefix}/bin:${process.env.PATH}`, npm_config_nodedir: prefix };
      const run = (...words: string[]) => runProgram([...asUser, ...words], { cwd, env });
      const succeeds = async (...words: string[]) => {
        const { code, stdout, stderr } = await run(...words);
        expect(code, `Node ${node}: ${stdout}${stderr}`).toBe(0);
        return stdout;
      };
      expect(await succeeds('node', '--version')).toMatch(new RegExp(`^v${node}\\.`));
      expect(await succeeds('npm', '--version')).toMatch(new RegExp(`^${npm}\\.`));
      expect(await succeeds('id', '-u')).not.toBe('0\n');

      if (existsSync(sqlite)) {
        expect(
          await run('bin/trueup', 'server', '--data-dir', `${home}/data`, '--listen', '127.0.0.1:0'),
        ).toMatchObject({
          code: 1,
          stderr: expect.stringMatching(new RegExp(`not built for Node v${node}.*"npm run install"`, 's')),
        });
      }

      // In a group of its own, which gets Ctrl-C as it would from a terminal.
      const demo = startProgram([...asUser, 'setsid', 'npm', 'start'], { cwd, env });
      const interrupt = () => demo.child.exitCode ?? demo.child.signalCode ?? process.kill(-demo.child.pid, 'SIGINT');
      onTestFinished(() => void interrupt());
      const isUp = () => demo.output.stdout.includes('Watching the fleet.');
      await expect.poll(() => isUp() || demo.child.exitCode !== null, { timeout: 30 * minutes }).toBe(true);
      expect(isUp(), `Node ${node}: ${demo.output.stdout}${demo.output.stderr}`).toBe(true);
      interrupt();
      await demo.ended;

      const built = statSync(sqlite).ctimeMs;
      await succeeds('npm', 'test', '--', 'e2e/installed.test', 'e2e/compile-worker.test', 'worker-compiler.test');
      expect(statSync(sqlite).ctimeMs, 'a module that loads is left alone').toBe(built);
    }
  });
});
