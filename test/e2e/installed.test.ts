import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { developerProxy } from '../support/developer-proxy.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, startProgram, writeFiles } from '../support/trueup-command.ts';

const checkout = path.resolve(import.meta.dirname, '../..');

/** npm as a user has it. SQLite's installer is offered the binding that is already built, since compiling takes minutes. */
function npmIn(folder: string) {
  const sqlite = path.join(checkout, 'node_modules/better-sqlite3');
  const { version } = JSON.parse(readFileSync(`${sqlite}/package.json`, 'utf8'));
  const prebuilt = `${folder}/better-sqlite3-v${version}-node-v${process.versions.modules}-linux-${process.arch}.tar.gz`;
  execFileSync('tar', ['-czf', prebuilt, '-C', sqlite, 'build/Release/better_sqlite3.node']);
  const own = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_(local_)?prefix)/.test(name),
  );
  const env = {
    ...Object.fromEntries(own),
    ...developerProxy,
    npm_config_better_sqlite3_local_prebuilds: folder,
    npm_config_prefer_offline: 'true',
  };
  return async (cwd: string, ...args: string[]) => {
    const { code, stdout, stderr } = await runProgram(['npm', ...args], { cwd, env });
    expect(code, stdout + stderr).toBe(0);
    return stdout.trim();
  };
}

/** Packing rebuilds dist/, which other tests are running from, so it is done in a clone. */
async function packed(folder: string, npm) {
  execFileSync('git', ['clone', '--quiet', checkout, `${folder}/clone`]);
  return `${folder}/clone/${await npm(`${folder}/clone`, 'pack', '--silent')}`;
}

describeWith(['git', 'npm', 'tar'], 'the latest commit, installed outside the checkout', () => {
  test.each([
    ['npm pack', packed],
    ['git', async () => `git+file://${checkout}`],
  ])(
    'from %s, has a working demo, agent, server and dashboard',
    async (_how, source) => {
      const folder = temporaryFolder();
      const npm = npmIn(folder);
      const cwd = `${folder}/project`;
      mkdirSync(cwd);
      writeFiles(cwd, { 'package.json': '{}' });
      await npm(cwd, 'install', await source(folder, npm));
      const bin = `${cwd}/node_modules/.bin`;

      const demo = startProgram([`${bin}/trueup`, 'demo'], { cwd });
      try {
        await demo.shows('Watching the fleet.');
      } finally {
        demo.child.kill();
      }
      expect(await demo.ended).toMatchObject({ code: 0 });
      expect((await runProgram([`${bin}/trueup-agent`, '--version'])).stdout).toMatch(/\d+\.\d+\.\d+/);

      await startProgram([`${bin}/trueup`, 'server', '--data-dir', 'data', '--listen', '127.0.0.1:0'], { cwd }).shows(
        '"url"',
      );
      const config = JSON.parse(readFileSync(`${cwd}/data/admin.json`, 'utf8'));
      const [, script] = /<script[^>]* src="([^"]+)"/.exec((await exchange(config, '/')).body);
      expect(await exchange(config, script)).toMatchObject({
        status: 200,
        headers: { 'content-type': expect.stringContaining('javascript') },
      });
    },
    600_000,
  );
});
