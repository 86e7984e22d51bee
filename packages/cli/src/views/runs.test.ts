import { execFileSync } from 'node:child_process';
import { RunResults } from '@trueup/shared/api/run-results';
import { expect, test } from 'vitest';
import { fold } from '../terminal/fold.ts';
import { render } from '../terminal/text.ts';
import { arrivalLines, groupLines } from './run-results.ts';
import { previewLines, summaryLines } from './runs.ts';
import { tally } from './states.ts';

const plain = (lines) => lines.map((line) => render(line, false));
const host = (name, rest = {}) => ({ name, status: 'succeeded', exitCode: 0, stdout: 'ok\n', stderr: '', ...rest });
const many = (amount, make) => Array.from({ length: amount }, (_, at) => make(`web-${`${at + 1}`.padStart(5, '0')}`));
const groupsOf = (hosts) => new RunResults(hosts).groups().flatMap((group) => groupLines(group));
const terms = { namespace: 'default', target: 'web', command: 'uptime', batch: 1e4, maxFailed: 1e4, timeout: '10m' };
const patch = { command: undefined, task: 'patch', timeout: '1h' };
const failing = (amount) => many(amount, (name) => host(name, { status: 'failed' }));

function summaryOf(hosts, rest = {}, reader = {}) {
  const times = { startedAt: '2026-01-01T00:00:00Z', endedAt: '2026-01-01T00:00:02Z' };
  const run = {
    ...terms,
    ...times,
    id: 'r1',
    state: 'failed',
    counts: tally(hosts.map(({ status }) => status)),
    ...rest,
  };
  return plain(summaryLines(run, new RunResults(hosts), reader)).join('\n');
}

test('ten thousand equal results take two lines', () => {
  const hosts = many(10_000, host);

  expect(plain(groupsOf(hosts))).toEqual([
    expect.stringMatching(/^succeeded {2}10000 hosts: web-00001, web-00002, .* and 9992 more$/),
    '  | ok',
  ]);
  expect(summaryOf(hosts, { state: 'succeeded' })).toBe('The run succeeded after 2s: 10000 succeeded.');
});

test('many different results that come together are told in one line, and a failure among them by itself', () => {
  const failure = host('db', { status: 'failed', exitCode: 1, stderr: 'trying\nNo space left\n' });

  expect(plain(arrivalLines([failure, ...many(500, (name) => host(name, { stdout: name }))]))).toEqual([
    expect.stringMatching(/^succeeded {2}500 hosts: /),
    'failed     db  | No space left',
  ]);
});

test("nothing that a host writes can drive the terminal, or stand where another host's line would", () => {
  const forged = 'succeeded  db-1';
  const text = `\x1b[2J\x9b2J\u202e\u200f\r${forged}\n${forged}\u2028${' '.repeat(11)}\t界界${forged.repeat(9)}`;
  const steps = [{ resource: `exec:${text}`, status: 'failed', message: text, diff: text }];
  const hosts = [host('web-1', { status: 'failed', message: `${text}.`, stdout: text, stderr: text, steps })];

  for (const columns of [undefined, 40, 41, 80]) {
    for (const lines of [groupsOf(hosts), arrivalLines(hosts)]) {
      const shown = plain(fold(lines, columns));
      expect(shown.filter((line) => !line.startsWith('  '))).toEqual([expect.stringMatching(/^failed +web-1/)]);
      expect(shown.join('')).not.toMatch(/[^\P{Cc}\t]|[\u2028\u202e\u200f]/u);
      if (!columns) continue;
      expect(shown.filter((line) => line.includes('\t') || line.replaceAll('界', '..').length > columns)).toEqual([]);
    }
  }
});

test('a task shows its steps with their diffs', () => {
  const steps = [
    { resource: 'package_upgrade:all', status: 'changed', diff: 'curl: 8.1 -> 8.2\n' },
    { resource: 'check:serves', status: 'failed', message: 'It answered 502.' },
  ];
  const failed = { status: 'failed', exitCode: null, stdout: '', message: 'check:serves: It answered 502.', steps };

  expect(plain(groupsOf([host('web-1', failed)]))).toEqual([
    'failed     web-1',
    '  changed    package_upgrade:all',
    '      curl: 8.1 -> 8.2',
    '  failed     check:serves',
    '      It answered 502.',
  ]);
});

test('the summary lists the hosts that are left, and what to do about them', () => {
  const hosts = [
    host('web-1', { status: 'failed', drained: true }),
    host('web-2', { status: 'skipped', message: 'It is offline.' }),
    host('web-3', { status: 'unknown' }),
  ];
  const summary = summaryOf(hosts, { ...patch, params: { note: 'a b' }, namespace: 'shop' });

  expect(summary).toContain('Did not run\n  web-2  skipped: It is offline.');
  expect(summary).toMatch(/Unknown\n {2}web-3\n.*Look at the host/);
  expect(summary).toContain('Still drained\n  web-1');
  expect(summary).toContain("trueup run web-1 --namespace shop --task patch --param 'note=a b'");
  expect(summary).toContain('trueup run web-2 --namespace shop');
  expect(summary).not.toContain('trueup run web-3');
  expect(summary).toContain('trueup hosts undrain web-1');
  expect(summary).toContain('--wait-offline');
});

test('a large preview and summary stay short', () => {
  const skipped = (name) => ({ name, skipped: `Held by ${name}.` });
  const preview = plain(
    previewLines({ ...terms, hosts: [...many(9000, (name) => ({ name })), ...many(1000, skipped)] }),
  );
  expect(preview[0]).toMatch(/^Run on 9000 of 10000 hosts: .* and 8992 more$/);
  expect(preview.length).toBeLessThan(20);
  expect(preview.at(-1)).toContain('990 hosts: ');

  expect(summaryOf(failing(400))).toContain('runs show r1 --status failed');
  expect(summaryOf(failing(400), {}, { wantsNames: true })).toMatch(/trueup run (web-\d+,){399}web-00400 -- uptime/);
});

const offeredFor = (rest, reader = {}) => /^ {4}(trueup run .*)$/m.exec(summaryOf(failing(2), rest, reader))?.[1];

test.each([
  [`echo "$(date)" '$HOME' \\ # !! \`id\``, undefined],
  [['echo', '', "it's", '*', '~', '; false', '{a,b}'], undefined],
  [['a; b'], ["'a; b'"]],
])('pasted into a shell, the offer to repeat %j gives the same command', (command, words = [command].flat()) => {
  const pasted = execFileSync('sh', ['-c', `trueup() { printf '%s\\n' "$@"; }; ${offeredFor({ command })}`]);

  expect(`${pasted}`.split('\n')).toEqual(['run', 'web-00001,web-00002', '--', ...words, '']);
});

test('an offer has nothing that zsh would add to the command, or expand', () => {
  expect(offeredFor({ command: ['rm', '=ls'] })).toBe("trueup run web-00001,web-00002 -- rm '=ls'");
});

test.each([{ command: 'cd /tmp/a\nls' }, { command: ['cut', '-d\t'] }, { ...patch, params: { note: '\x1b' } }])(
  'only the hosts are offered for %j, which would not be shown as it is',
  (work) => {
    expect(offeredFor(work)).toBeUndefined();
    expect(summaryOf(failing(2), work)).toContain('this target:\n    web-00001,web-00002\n');
  },
);

test("an offer keeps the run's pace and its namespace", () => {
  const careful = { ...patch, batch: 1, maxFailed: 0, timeout: '2h' };

  expect(offeredFor(careful)).toMatch(/2 --batch 1 --max-failed 0 --timeout 2h --task patch$/);
  expect(offeredFor(careful, { isRunner: true })).toMatch(/2 --task patch$/);
  expect(offeredFor(patch, { namespace: 'shop' })).toMatch(/2 --namespace default --task patch$/);
});
