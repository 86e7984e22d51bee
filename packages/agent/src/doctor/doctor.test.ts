import { watch } from 'node:fs';
import { tmpdir } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { examineDisks } from './disks.ts';
import { examineInotify } from './kernel-limits.ts';
import { judgeOwnProxy } from './servers.ts';
import { judgeTools } from './tools.ts';

const without =
  (...missing) =>
  (program) =>
    !missing.includes(program);

test('a tool is missed only if the agent or its catalog needs it', () => {
  expect(judgeTools(['file', 'firewall'], without('git', 'cron', 'crond', 'nft'))).toMatchObject([{ status: 'ok' }]);
  expect(judgeTools(['cron', 'archive'], without('flock', 'cron', 'crond', 'zstd'))).toMatchObject([
    { status: 'failed', message: 'There is no flock, which is needed for the agent.' },
    {
      status: 'failed',
      message: expect.stringContaining('cron resources'),
      advice: 'Install the package cron or cronie.',
    },
    { status: 'warning', message: expect.stringContaining('zstd') },
  ]);
});

test.each([
  ['package_upgrade', ['apt-get', 'dnf']],
  ['package', ['dpkg-query', 'rpm']],
  ['group', ['getent']],
  ['mount', ['findmnt']],
])('%s needs %j', (type, programs) => {
  expect(judgeTools([type], without(...programs))).toMatchObject([{ status: 'failed' }]);
});

test("a proxy that is not the running agent's is named", () => {
  const proxy = { https: 'http://a:1', noProxy: '', kept: false };
  expect(judgeOwnProxy(proxy, { ...proxy, kept: true })).toEqual([]);
  expect(judgeOwnProxy(undefined, undefined)).toEqual([]);
  expect(judgeOwnProxy(undefined, proxy)).toMatchObject([
    {
      status: 'warning',
      message: expect.stringMatching(/with no proxy, but the running agent has http:..a:1 for https/),
    },
  ]);
  expect(judgeOwnProxy({ ...proxy, noProxy: 'corp' }, proxy)).toHaveLength(1);
});

test('a tool that two types need is missed once', () => {
  expect(judgeTools(['user', 'group'], without('getent'))).toMatchObject([
    { message: "There is no getent, which is needed for the catalog's user and group resources." },
  ]);
});

test('a watch that is open is counted', () => {
  const watcher = watch(tmpdir());
  onTestFinished(() => watcher.close());
  expect(examineInotify().map(({ message }) => message)).toEqual([
    expect.stringMatching(/^[1-9]\d* of \d+ watches/),
    expect.stringMatching(/^[1-9]\d* of \d+ instances/),
  ]);
});

test('two folders on one disk give one finding, also if one is still to be made', () => {
  expect(examineDisks([`${tmpdir()}/not/made/yet`, tmpdir()])).toMatchObject([
    { message: expect.stringMatching(`^The disk of ${tmpdir()} has \\d+ .B free`) },
  ]);
});
