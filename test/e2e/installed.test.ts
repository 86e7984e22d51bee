import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { offerBuiltSqlite } from '../support/built-sqlite.ts';
import { developerProxy } from '../support/developer-proxy.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, startProgram, writeFiles } from '../support/trueup-command.ts';

const checkout = path.resolve(import.meta.dirname, '../..');

/** A shell line with npm as a user has it, whose global packages go to `folder`. */
function shellIn(folder: string) {
  const own = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_(local_|global_)?prefix)/.test(name),
  );
  const env = {
    ...Object.fromEntries(own),
    ...developerProxy,
    ...offerBuiltSqlite(folder),
    npm_config_prefer_offline: 'true',
    npm_config_prefix: `${folder}/global`,
  };
  return async (cwd: string, line: string) => {
    const { code, stdout, stderr } = await runProgram(['sh', '-c', line], { cwd, env });
    expect(code, stdout + stderr).toBe(0);
  };
}

type Shell = ReturnType<typeof shellIn>;

/** The manual's own line. Packing rebuilds dist/, which other tests are running from, so it is done in a clone. */
async function globally(folder: string, shell: Shell) {
  const [line] = /npm install --global .*"/.exec(readFileSync(`${checkout}/docs/install.md`, 'utf8'));
  execFileSync('git', ['clone', '--quiet', checkout, `${folder}/clone`]);
  await shell(`${folder}/clone`, line);
  return { bin: `${folder}/global/bin`, modules: `${folder}/global/lib/node_modules/trueup/node_modules` };
}

async function asDependency(folder: string, shell: Shell) {
  const project = `${folder}/project`;
  writeFiles(project, { 'package.json': JSON.stringify({ allowScripts: { 'better-sqlite3': true } }) });
  await shell(project, `npm install --allow-git=root git+file://${checkout}`);
  return { bin: `${project}/node_modules/.bin`, modules: `${project}/node_modules` };
}

describeWith(['git', 'npm', 'tar'], 'the latest commit, installed outside the checkout', () => {
  test.each([
    ['npm pack', globally],
    ['git', asDependency],
  ])(
    'from %s, has a working demo, agent, server and dashboard',
    async (_how, install) => {
      const folder = temporaryFolder();
      const shell = shellIn(folder);
      const { bin, modules } = await install(folder, shell);
      const cwd = `${folder}/work`;
      mkdirSync(cwd);

      const demo = startProgram([`${bin}/trueup`, 'demo'], { cwd });
      try {
        await demo.shows('Watching the fleet.');
      } finally {
        demo.child.kill();
      }
      expect(await demo.ended).toMatchObject({ code: 0 });
      expect((await runProgram([`${bin}/trueup-agent`, '--version'])).stdout).toMatch(/\d+\.\d+\.\d+/);

      // As when npm has blocked SQLite's install script.
      const server = [`${bin}/trueup`, 'server', '--data-dir', 'data', '--listen', '127.0.0.1:0'];
      rmSync(`${modules}/better-sqlite3/build`, { recursive: true });
      expect(await runProgram(server, { cwd })).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(`run "npm run install" in ${modules}/better-sqlite3`),
      });
      await shell(`${modules}/better-sqlite3`, 'npm run install');

      await startProgram(server, { cwd }).shows('"url"');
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
