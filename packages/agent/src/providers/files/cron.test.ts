import { expect, test } from 'vitest';
import { rootedMachine } from '../rooted-machine.fixture.ts';
import { cronPath, cronProvider } from './cron.ts';

test('every label gets a file of its own that cron reads', () => {
  const paths = ['db.backup', 'db_backup', 'db backup', '../x', 'x'.repeat(300), 'x'.repeat(301)].map(cronPath);
  expect(new Set(paths).size).toBe(paths.length);
  for (const path of paths) expect(path).toMatch(/^\/etc\/cron\.d\/trueup-[A-Za-z0-9_-]{1,80}$/);
});

test('a job has its variables, its user by name, and % escaped', async () => {
  const machine = rootedMachine();
  const env = { MAILTO: '', B: ' "x"', A: 'a b' };
  await machine.converge('cron', 'dump', { schedule: '5 2 * * *', command: 'date +%F\n', user: '0', env });
  expect(machine.read('/etc/cron.d/trueup-dump').split('\n').slice(1)).toEqual([
    'A=a b',
    `B=' "x"'`,
    'MAILTO=""',
    '5 2 * * * root date +\\%F',
    '',
  ]);
  expect(machine.modeOf('/etc/cron.d/trueup-dump')).toBe('644');
});

test('a user whose name also belongs to another account gets no job', async () => {
  const machine = rootedMachine({ '/etc/passwd': 'kim:x:1000:1000::/home/kim:\nkim:x:7001:7000::/srv/kim:\n' });
  const spec = { schedule: '@daily', command: 'true', user: '7001' };

  expect(await cronProvider.observe([{ id: 'cron:job', type: 'cron', name: 'job', spec }], machine.context)).toEqual([
    expect.objectContaining({ message: expect.stringContaining('"kim" is both the user 7001 and another account') }),
  ]);
});

test.each([
  ["printf '%s' 'a\\\\b \\% c'", 'a\\\\b \\% c'],
  ['cat <<END\n  50%\n\nEND\necho done', '  50%\n\ndone\n'],
  [`echo ${'long'.repeat(300)}`, `${'long'.repeat(300)}\n`],
])('a command that fits no crontab line runs as written (%#)', async (command, printed) => {
  const machine = rootedMachine();
  await machine.converge('cron', 'job', { schedule: '@daily', command });
  const lines = machine.read('/etc/cron.d/trueup-job').trimEnd().split('\n');
  const [job = '', ...others] = lines.filter((line) => !line.startsWith('#'));
  expect([job, others]).toEqual([expect.stringMatching(/^@daily root [^%\\]{1,200}$/), []]);
  expect(machine.sh(job.replace('@daily root', '').replace('/etc/', 'etc/'))).toBe(printed);
});

test('a sensitive job is closed to others', async () => {
  const spec = { schedule: '@daily', command: 'backup --password hush' };
  const resource = { id: 'cron:job', type: 'cron', name: 'job', spec, sensitive: true };
  const [observed] = await cronProvider.observe([resource], rootedMachine().context);
  expect(observed).toMatchObject({ file: { spec: { mode: '0600' } } });
});
