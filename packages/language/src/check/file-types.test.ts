import { archive } from '@trueup/shared/resources/archive';
import { authorizedKey } from '@trueup/shared/resources/authorized-key';
import { cron } from '@trueup/shared/resources/cron';
import { git } from '@trueup/shared/resources/git';
import { expect, test } from 'vitest';
import { checkResource } from '../schema/check-resource.ts';

const key = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEB';
const problemsOf = (type, fields) => {
  const result = checkResource(type, '/srv/x', fields);
  return 'problems' in result ? result.problems.map(({ message }) => message).join('\n') : '';
};
const job = (schedule: string, env = {}) => [cron, { schedule, command: 'true', env }] as const;

test.each([
  job('*/15 0-6,22 1 jan-MAR/2 mon-fri'),
  job('0 0 * * 7', { MAILTO: '', A: `it's "x" y` }),
  job('@reboot'),
  [cron, { state: 'absent' }],
  [authorizedKey, { user: 'ada', key: `${key} ada at home\n`, options: 'command="a, \\"b\\"",no-pty' }],
  [git, { repository: 'git@example.test:team/app.git', ref: 'release/1.2' }],
  [git, { repository: 'https://example.test/app', ref: 'v1.0+build' }],
  [archive, { url: 'https://example.test/a.zip', sha256: 'a'.repeat(64), strip: 1 }],
])('sound fields are accepted (%#)', (type, fields) => expect(problemsOf(type, fields)).toBe(''));

test.each([
  [...job('* * * *'), /five fields/],
  [...job('* * * * * root'), /five fields/],
  [...job('60 * * * *'), /"60" as the minute/],
  [...job('* * 0 * *'), /day of the month/],
  [...job('5/10 * * * *'), /minute/],
  [...job('* * * * fri-mon'), /day of the week/],
  [...job('@daily', { A: 'x\n* * * * * root id' }), /cron can't read/],
  [...job('@daily', { A: 'x ' }), /cron can't read/],
  [...job('@daily', { 'A B': 'x' }), /not the name of a variable/],
  [authorizedKey, { user: 'ada', key: `${key}\n${key}` }, /one public key/],
  [authorizedKey, { user: 'ada', key: `no-pty ${key}` }, /Move them/],
  [authorizedKey, { user: 'ada', key, options: 'command=uptime -p' }, /double quotes/],
  [authorizedKey, { user: 'ada', key, options: 'command="open' }, /double quotes/],
  [authorizedKey, { user: 'ada', key, options: 'command="a\nb"' }, /one line/],
  [git, { repository: '--upload-pack=id' }, /URL/],
  [git, { repository: 'ext::sh -c id' }, /URL/],
  [git, { repository: '/srv/repo', ref: '-b' }, /a branch, a tag or a commit/],
  [git, { repository: '/srv/repo', ref: 'main:other' }, /a branch, a tag or a commit/],
  [archive, { url: 'https://example.test/a.zip' }, /together/],
  [archive, {}, /"source" or "url"/],
])('unsound fields are refused (%#)', (type, fields, error) => expect(problemsOf(type, fields)).toMatch(error));
