import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { sha256 } from '@trueup/shared/digest';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../support/requirements.ts';
import { deadAddress, farAddress, slowLink, slowLinkNeeds } from '../support/slow-link.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { withNames } from '../support/tinyproxy.ts';
import { runProgram, startProgram, thisBuild, writeFiles } from '../support/trueup-command.ts';

const slowly = { timeout: 600_000, interval: 1000 };
const mirror = `require('node:http')
  .createServer((_request, response) => response.end(require('node:fs').readFileSync(process.argv[1])))
  .listen(80, '0.0.0.0', () => console.log('ready'))`;
/** Node as it is, with its 250 ms for each address but the last. */
const plainConnect = `const socket = require('node:net').connect({ host: 'server.test', port: 8443, timeout: 5000 });
  for (const event of ['connect', 'timeout', 'error']) socket.on(event, () => { console.log(event); process.exit(); });`;

describeWith(slowLinkNeeds, 'over 300 ms of delay each way and 2% loss, with IPv6 dead', () => {
  test.each([
    ['IPv4', [farAddress, deadAddress]],
    ['IPv6', [deadAddress, farAddress]],
  ])('with %s first, a host joins, converges and downloads, and `trueup` works', slowly, async (first, addresses) => {
    const [{ near, far }, folder] = [await slowLink({ delayMs: 300, lossPercent: 2 }), temporaryFolder()];
    const [root, large, tool] = [`${folder}/root`, randomBytes(200_000), randomBytes(100_000)];
    const resources = [
      { type: 'file', name: '/large', source: 'large' },
      { type: 'file', name: '/tool', url: 'http://server.test/tool', sha256: sha256(tool) },
      { type: 'check', name: 'port', tcp: 'server.test:8443', retries: 5 },
      { type: 'check', name: 'page', http: 'http://server.test/', retries: 5 },
    ];
    const site = JSON.stringify({ policies: { app: { target: 'all', resources } } });
    writeFiles(folder, { tool, 'site/site.json': site, 'site/files/large': large });
    const flags = ['--data-dir', `${folder}/data`, '--url', 'https://server.test:8443'];
    await startProgram([...far.inside, thisBuild.trueup, 'server', ...flags]).shows('"url"');
    await startProgram([...far.inside, process.execPath, '-e', mirror, `${folder}/tool`]).shows('ready');

    const { ca, token } = JSON.parse(readFileSync(`${folder}/data/admin.json`, 'utf8'));
    writeFiles(folder, { 'login.json': JSON.stringify({ url: 'https://server.test:8443', ca, token }) });
    const names = withNames(addresses.map((address) => `${address} server.test`));
    const surroundings = { cwd: folder, env: { ...names, TRUEUP_CONFIG: `${folder}/login.json` } };
    async function trueup(...words: string[]) {
      const { code, stdout, stderr } = await runProgram([...near.inside, thisBuild.trueup, ...words], surroundings);
      expect(code, stdout + stderr).toBe(0);
      return stdout;
    }
    if (first === 'IPv4' && Number.parseInt(process.versions.node, 10) < 25) {
      const { stdout } = await runProgram([...near.inside, process.execPath, '-e', plainConnect], surroundings);
      expect(stdout, 'The link must be one that Node alone fails on.').toBe('timeout\n');
    }

    const join = JSON.parse(await trueup('join-token', 'create', '--json')).token;
    const run = [thisBuild.agent, 'run', '--root', root, '--name', 'far-1', '--join', join];
    const agent = startProgram([...near.inside, ...run], surroundings);
    onTestFinished(async () => void (agent.child.kill('SIGKILL') && (await agent.ended)));
    await expect.poll(() => agent.output.stdout + agent.output.stderr, slowly).toContain('Connected to the server.');
    await trueup('apply', 'site', '--yes', '--wait');
    expect(['/large', '/tool'].map((file) => sha256(readFileSync(root + file)))).toEqual([large, tool].map(sha256));
    expect(await trueup('run', 'all', '--yes', '--', 'echo from afar')).toContain('from afar');
  });
});
