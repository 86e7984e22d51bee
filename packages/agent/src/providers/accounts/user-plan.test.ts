import { expect, test } from 'vitest';
import { Failure } from '../provider.ts';
import { diffGroup } from './group.ts';
import { diffUser, rowCommand } from './user-plan.ts';

const nobody = { hasPassword: true, toJoin: [], toLeave: [], unknownGroups: [], ownGroupExists: false };
const user = { uid: '1000', group: 'app', comment: '', home: '/home/app', shell: '/bin/sh', local: true };

test.each([
  [{}, nobody, 'useradd --user-group --create-home -- app'],
  [{ system: true }, nobody, 'useradd --user-group --system --no-create-home -- app'],
  [
    { system: true, home: '/srv/app' },
    nobody,
    'useradd --home-dir /srv/app --user-group --system --create-home -- app',
  ],
  [{ home: '/nonexistent' }, nobody, 'useradd --home-dir /nonexistent --user-group --no-create-home -- app'],
  [{}, { ...nobody, ownGroupExists: true }, 'useradd --gid app --create-home -- app'],
  [{ uid: 1000, shell: '/bin/bash' }, { ...nobody, user }, 'usermod --shell /bin/bash -- app'],
  [{ system: true }, { ...nobody, user }, undefined],
  [{ state: 'absent' }, { ...nobody, user }, 'userdel -- app'],
])('the command for %j', (spec, found, expected) => {
  expect(rowCommand('app', spec, found)?.join(' ')).toBe(expected);
});

test('of an account from a directory, only memberships can change', () => {
  const found = { ...nobody, user: { ...user, local: false }, toJoin: ['sudo'] };

  expect(diffUser('app', { groups: ['sudo'] }, found)).toEqual({ action: 'update', diff: 'groups: +sudo' });
  expect(diffUser('app', { shell: '/bin/bash' }, found)).toBeInstanceOf(Failure);
  expect(diffUser('app', { state: 'absent' }, found)).toBeInstanceOf(Failure);
  expect(diffGroup({}, { group: { gid: '5', local: false } })).toBeUndefined();
  expect(diffGroup({ gid: 6 }, { group: { gid: '5', local: false } })).toBeInstanceOf(Failure);
});
