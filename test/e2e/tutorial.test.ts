import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { startFleet } from '../support/fleet.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, trueupIn, trueupPath, writeFiles } from '../support/trueup-command.ts';

const PATH = `${path.dirname(trueupPath)}:${process.env.PATH}`;

/** One shell that a reader types into. Each block resolves with its output and the status of its last command. */
function openShell(cwd: string) {
  const shell = spawn('bash', { cwd, env: { PATH, HOME: cwd }, detached: true });
  onTestFinished(() => void process.kill(-shell.pid, 'SIGKILL'));
  let output = '';
  shell.stdout.on('data', (text) => {
    output += text;
  });
  shell.stdin.write('exec 2>&1; set -o pipefail\n');
  return async (block: string) => {
    output = '';
    shell.stdin.write(`{\n${block}} </dev/null; echo "[ended with $?]"\n`);
    await expect.poll(() => output, { timeout: 150_000 }).toMatch(/\[ended with \d+\]/);
    return output;
  };
}

describeWith(['bash', 'curl', 'jq', 'tar'], 'the manual', () => {
  test('every command of the tutorial works, and prints what the tutorial shows', async () => {
    const type = openShell(temporaryFolder());
    const steps = [
      ...readFileSync('docs/tutorial.md', 'utf8').matchAll(/```sh\n(.*?)```\n(?:\n```text\n(.*?)\n```)?/gs),
    ];
    expect(steps.length).toBeGreaterThan(10);

    for (const [, block, shown] of steps) {
      const lacking = async () => {
        const output = await type(block);
        const lines = [...(shown?.split('\n') ?? []), '[ended with 0]'].filter((line) => !output.includes(line));
        return lines.length > 0 ? { block, lines, output } : undefined;
      };
      // A reader looks again until it shows.
      if (/^trueup (status|drift)\n$/.test(block)) await expect.poll(lacking, { interval: 300 }).toBeUndefined();
      else expect(await lacking()).toBeUndefined();
    }
  }, 400_000);

  test("the README's site converges", async () => {
    const cwd = temporaryFolder();
    writeFiles(cwd, { 'site.yaml': /```yaml\n(.*?)```/s.exec(readFileSync('README.md', 'utf8'))[1] });
    const local = () => trueupIn({ cwd }).json('local', 'site.yaml', '--root', 'root', '--label', 'role=web');

    expect((await local()).changes.map(({ action }) => action)).toEqual(['create', 'run']);
    expect(await local()).toMatchObject({ changes: [], failures: [] });
  });

  test("the CI job's steps plan on a pull request and apply on a push", async () => {
    const fleet = await startFleet({ hosts: ['web-1'] });
    const cwd = fleet.folder;
    await fleet.trueup.text('init', 'site');
    const { token } = await fleet.api.call('POST /tokens', { name: 'ci', role: 'operator' });
    const { steps } = parse(readFileSync('examples/ci/trueup.yml', 'utf8')).jobs.fleet;
    const runJob = async (event) => {
      writeFiles(cwd, { env: '' });
      const runner = {
        PATH,
        RUNNER_TEMP: cwd,
        GITHUB_ENV: 'env',
        GITHUB_STEP_SUMMARY: 'summary',
        GITHUB_SHA: 'abc',
        GITHUB_ACTOR: 'bot',
      };
      for (const { run } of steps.filter((step) => step.run && (step.if?.includes(`'${event}'`) ?? true))) {
        const env = { ...runner, CONFIG: JSON.stringify({ ...fleet.config, token }) };
        expect(
          await runProgram(['bash', '-eo', 'pipefail', '-c', `set -a; . ./env; ${run}`], { cwd, env }),
        ).toMatchObject({ code: 0 });
      }
    };

    await runJob('pull_request');
    expect(readFileSync(`${cwd}/summary`, 'utf8')).toContain('create file:/etc/hello/hello.conf');
    expect(await fleet.history()).toEqual([]);
    await runJob('push');
    expect(await fleet.history()).toMatchObject([{ author: 'ci', message: 'abc by bot', state: 'completed' }]);
  });
});
