// What systemd does with the units is tested in the guest. Here, the test stands in for it.
import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { type Clock, systemClock } from '@trueup/shared/clock';
import { silentLog } from '@trueup/shared/log';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import type { RunCommand } from '../host/process/command.ts';
import { createRunCommand } from '../host/run-command.ts';
import { journalFolder } from '../journal/state-folder.ts';
import { Problems } from '../link/problems.ts';
import { restoreJournal } from './journal-copy.ts';
import { filesIn, Releases } from './releases.ts';
import { SelfUpgrade } from './self-upgrade.ts';

const clock: Clock = { ...systemClock, after: (ms, callback) => systemClock.after(ms / 100, callback) };

async function installed() {
  const folder = temporaryFolder();
  const [source, stateDir] = [`${folder}/package`, `${folder}/state`];
  const releases = new Releases(`${folder}/home`);
  const deliver = (program: string) => {
    writeFileSync(`${folder}/new`, program, { mode: 0o644 });
    renameSync(`${folder}/new`, filesIn(source).bundle);
  };
  mkdirSync(source);
  mkdirSync(journalFolder(stateDir), { recursive: true });
  writeFileSync(`${journalFolder(stateDir)}/journal`, 'old format');
  writeFileSync(filesIn(source).node, '#!/bin/sh\nexec /bin/sh "$@"', { mode: 0o755 });
  deliver('echo 1');
  const first = await releases.stage(filesIn(source), createRunCommand({ root: '/' }));
  await releases.point('current', first);
  await releases.point('source', source);

  async function start({ settled = true } = {}) {
    const agent = { settled, asked: 0, restarts: [] as string[] };
    const problems = new Problems();
    const real = createRunCommand({ root: '/' });
    const run: RunCommand = (command) => {
      if (command.argv[0] !== 'systemctl') return real(command);
      agent.restarts.push(command.argv.at(-1) ?? '');
      return real({ ...command, argv: ['true'] });
    };
    const own = (await releases.target('current')) ?? '';
    const isSettled = () => ++agent.asked > 0 && agent.settled;
    const upgrade = new SelfUpgrade({ releases, own, stateDir, isSettled, run, problems, clock, log: silentLog });
    onTestFinished(() => upgrade.stop());
    await upgrade.start();
    const reported = () => problems.addedTo({ appliedVersion: 0, holds: [], problems: [] }).problems;
    return Object.assign(agent, { upgrade, problems: reported });
  }

  async function upgradeTo(program: string) {
    const old = await start();
    deliver(program);
    await expect.poll(() => old.restarts).toEqual(['trueup-agent-fallback.timer', 'trueup-agent.service']);
    await old.upgrade.stop();
  }
  return { releases, first, source, stateDir, deliver, start, upgradeTo };
}

test('a new release is on trial until it reaches the server', async () => {
  const { releases, first, stateDir, start, upgradeTo } = await installed();
  await upgradeTo('echo 2');
  const second = await releases.target('current');
  const { upgrade } = await start();
  expect([await releases.target('previous'), second === first]).toEqual([first, false]);

  upgrade.reachedServer();
  await expect.poll(() => readdirSync(releases.home).sort()).toEqual(['current', second, 'source']);
  expect(await restoreJournal(stateDir)).toBe(false);
});

test('a release that was put back is reported and not tried again, until the package changes', async () => {
  const { releases, first, stateDir, deliver, start, upgradeTo } = await installed();
  await upgradeTo('echo 2');
  writeFileSync(`${journalFolder(stateDir)}/journal`, 'new format');
  await releases.point('rejected', await releases.target('current'));
  renameSync(`${releases.home}/previous`, `${releases.home}/current`);

  expect(await restoreJournal(stateDir)).toBe(true);
  expect(readFileSync(`${journalFolder(stateDir)}/journal`, 'utf8')).toBe('old format');
  const agent = await start();
  await expect.poll(agent.problems).toMatchObject([{ code: 'upgrade-failed', fatal: true }]);
  deliver('echo 1');
  await expect.poll(agent.problems).toEqual([]);
  expect([agent.restarts, await releases.target('current')]).toEqual([[], first]);
});

test('an upgrade waits until the agent is connected and at rest', async () => {
  const { deliver, start } = await installed();
  const agent = await start({ settled: false });
  deliver('echo 2');
  await expect.poll(() => agent.asked).toBeGreaterThan(2);
  expect(agent.restarts).toEqual([]);
  agent.settled = true;
  await expect.poll(() => agent.restarts).toHaveLength(2);
});

test.each([
  ['does not start', 'echo broken >&2; exit 1', 0o755, /exited with status 1:\nbroken/],
  ['anyone could have put there', 'echo 2', 0o777, /Other users can change .*package/],
])('a release that %s is never switched to', async (_name, program, mode, message) => {
  const { releases, first, source, deliver, start } = await installed();
  chmodSync(source, mode);
  deliver(program);
  const agent = await start();
  await expect.poll(() => agent.problems()[0]?.message).toMatch(message);
  expect([agent.restarts, await releases.target('current')]).toEqual([[], first]);
});

test('a release that lacks libatomic says what to install, and is switched to once that is there', async () => {
  const { source, deliver, start } = await installed();
  const loader = 'node: error while loading shared libraries: libatomic.so.1: cannot open shared object file';
  deliver(`test -e ${source}/libatomic || { echo '${loader}' >&2; exit 127; }`);
  const agent = await start();
  await expect.poll(() => agent.problems()[0]?.message).toMatch(/Install the package libatomic1 or libatomic\.$/);
  writeFileSync(`${source}/libatomic`, '');
  await expect.poll(() => agent.restarts).toHaveLength(2);
});

test("a release's Node is a file of its own in a folder called bin, which gives it its SELinux label", async () => {
  const { releases, first } = await installed();
  const { node } = releases.files(first);
  expect([realpathSync(node), statSync(node).nlink]).toEqual([`${releases.home}/${first}/bin/node`, 1]);
});
