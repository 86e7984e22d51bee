import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../../../../test/support/requirements.ts';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { type Command, describeFailure } from './process/command.ts';
import { argvOf, substitutePath } from './process/shell.ts';
import { createRunCommand } from './run-command.ts';

function runner(signal?: AbortSignal) {
  const root = temporaryFolder();
  const run = createRunCommand({ root, signal });
  const sh = (script: string, options: Partial<Command> = {}) =>
    run({ argv: argvOf(script), timeoutMs: 120_000, ...options });
  return { root, run, sh };
}

function isRunning(pid: number) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

test.each([{}, { realPipes: true }, { outlive: true }])('passes input, output and status with %o', async (options) => {
  const result = await runner().sh('cat; echo oh >&2; exit 3', { input: 'in', ...options });
  expect(result).toEqual({ status: 3, signal: null, timedOut: false, stdout: 'in', stderr: 'oh\n', truncated: false });
});

test.each([{}, { outlive: true }])('arguments stay text, and a missing program gives 127, with %o', async (options) => {
  const { run } = runner();
  const words = ['$HOME', '`id`', '*', '', "it's"];
  expect((await run({ argv: ['printf', '%s|', ...words], timeoutMs: 60_000, ...options })).stdout).toBe(
    `${words.join('|')}|`,
  );
  expect(await run({ argv: ['no-such-program'], timeoutMs: 60_000, ...options })).toMatchObject({
    status: 127,
    stderr: expect.stringContaining('no-such-program'),
  });
});

test("runs in the root with a fixed environment, and none of the agent's", async () => {
  const { root, sh } = runner();
  const { stdout } = await sh('echo $PWD $TRUEUP_ROOT $LC_ALL $EXTRA "[$VITEST]"', { env: { EXTRA: 'x' } });
  expect(stdout).toBe(`${root} ${root} C.UTF-8 x []\n`);
});

test('what cannot be started is a result, not an exception', async () => {
  const { sh } = runner();
  expect((await sh('true', { cwd: '/no/such/folder' })).stderr).toMatch(/working folder/);
  expect((await sh('true', { user: 'nobody-at-all' })).stderr).toMatch(/no user "nobody-at-all"/);
  expect((await sh('echo \0')).status).toBe(126);
});

test('a script can write to /dev/stderr', async () => {
  expect((await runner().sh('echo oh > /dev/stderr', { realPipes: true })).stderr).toBe('oh\n');
});

test('a timeout kills the whole process group, even members that ignore SIGTERM', async () => {
  const result = await runner().sh('trap "" TERM; sleep 300 & echo $!; trap - TERM; sleep 300', { timeoutMs: 1500 });
  expect(result.timedOut).toBe(true);
  await expect.poll(() => isRunning(Number(result.stdout))).toBe(false);
  expect(describeFailure('It', result)).toMatch(/^It passed its timeout/);
});

test('a shutdown stops a command', async () => {
  const shutdown = new AbortController();
  const running = runner(shutdown.signal).sh('sleep 300');
  setImmediate(() => shutdown.abort());
  expect(await running).toMatchObject({ signal: 'SIGTERM', timedOut: false });
});

test('of a gigabyte of output, the head and the tail are kept', async () => {
  const result = await runner().sh('echo first; head -c 1G /dev/zero; echo; echo last', { outputBytes: 1000 });
  expect(result.truncated).toBe(true);
  expect(result.stdout).toMatch(/^first\n\0{494}\n\[1073740836 bytes left out\]\n\0{494}\nlast\n$/);
});

test('a daemon that keeps the pipes open neither holds up the result nor dies of them', async () => {
  const { root, sh } = runner();
  const daemon = 'until [ -e go ]; do sleep 0.05; done; head -c 1M /dev/zero && touch done';
  const { stdout, status } = await sh(`(${daemon}) & echo $!`);
  onTestFinished(() => void (isRunning(Number(stdout)) && process.kill(Number(stdout))));
  expect(status).toBe(0);
  writeFileSync(`${root}/go`, '');
  await expect.poll(() => existsSync(`${root}/done`)).toBe(true);
});

test('a command that is to outlive the agent goes on printing after the agent was killed', async () => {
  const root = temporaryFolder();
  const script = 'kill -9 $PPID; sleep 0.3; head -c 1M /dev/zero && head -c 1M /dev/zero >&2 && touch done';
  const agent = `import { createRunCommand } from '${import.meta.dirname}/run-command.ts';
    await createRunCommand({ root: '${root}' })({ argv: ['sh', '-c', '${script}'], timeoutMs: 60000, outlive: true });`;
  expect(() => execFileSync(process.execPath, ['--import=tsx', '--input-type=module', '-e', agent])).toThrow(
    expect.objectContaining({ signal: 'SIGKILL' }),
  );
  await expect.poll(() => existsSync(`${root}/done`)).toBe(true);
});

test('after the agent was killed, each command still ends at its own timeout, and a daemon stays', async () => {
  const root = temporaryFolder();
  const stubborn = (name: string) => `trap "" TERM; sleep 300 & echo $! >${name}.new; mv ${name}.new ${name}; wait`;
  const ready = 'until [ -e guard -a -e exec -a -e patient ]; do sleep 0.05; done';
  const agent = `import { createRunCommand } from '${import.meta.dirname}/run-command.ts';
    const run = createRunCommand({ root: '${root}' });
    const sh = (script, options) => run({ argv: ['sh', '-c', script], ...options });
    await sh('sleep 300 >/dev/null 2>&1 & echo $! >daemon', { timeoutMs: 2000 });
    // The agent's own timers never fire, so only what it leaves behind can end these.
    globalThis.setTimeout = () => {};
    sh('${stubborn('guard')}', { timeoutMs: 2000, realPipes: true });
    sh('${stubborn('exec')}', { timeoutMs: 2000, outlive: true });
    sh('${stubborn('patient')}', { timeoutMs: 300000, outlive: true });
    await sh('${ready}; kill -9 $PPID', { timeoutMs: 60000 });`;
  expect(() => execFileSync(process.execPath, ['--import=tsx', '--input-type=module', '-e', agent])).toThrow(
    expect.objectContaining({ signal: 'SIGKILL' }),
  );
  const pids = ['guard', 'exec', 'patient', 'daemon'].map((name) => Number(readFileSync(`${root}/${name}`, 'utf8')));
  onTestFinished(() => {
    for (const pid of pids.filter(isRunning)) process.kill(pid, 'SIGKILL');
  });
  await expect.poll(() => pids.map(isRunning)).toEqual([false, false, true, true]);
});

test.each(['%s', '"%s"', "'%s'", `"$(echo '')"%s`])('a path with quotes in it stays one word as %s', async (form) => {
  const path = `/a b/it's "$x"; \`id\``;
  expect((await runner().sh(substitutePath(`/bin/echo ${form}`, path))).stdout).toBe(`${path}\n`);
});

describeWith(['root', 'setpriv'], 'as another user', () => {
  test("it has that user's ids, groups and home, and none of root's", async () => {
    const { stdout } = await runner().sh('id -u; id -G; echo $USER $HOME', { user: 'nobody', cwd: '/', outlive: true });
    expect(stdout).toBe('65534\n65534\nnobody /nonexistent\n');
  });
});
