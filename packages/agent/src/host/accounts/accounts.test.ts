import { expect, test } from 'vitest';
import { readAccountTable } from '../../providers/accounts/account-tables.ts';
import { rootedMachine } from '../../providers/rooted-machine.fixture.ts';
import { lookUpAccounts } from './accounts.ts';

test("the root's own accounts come before the machine's, and neither takes a process", async () => {
  const { context, commands } = rootedMachine({
    '/etc/passwd': 'app:x:990:991::/srv/app:/bin/sh\nnobody:x:77:77::/:\n+broken\n',
    '/etc/group': 'web:x:991:app\n',
  });
  const accounts = await lookUpAccounts(context, { users: ['app', 'nobody', 'root', undefined], groups: ['web'] });
  expect(accounts.user('990')).toEqual({ name: 'app', uid: 990, gid: 991, home: '/srv/app' });
  expect([accounts.uid('nobody'), accounts.uid('root'), accounts.gid('web')]).toEqual([77, 0, 991]);
  expect([accounts.userName(990), accounts.groupName(4321)]).toEqual(['app', '4321']);
  expect(commands).toEqual([]);
});

test('all names that the files lack go to one getent, and a number needs no account', async () => {
  const { context, commands } = rootedMachine();
  const accounts = await lookUpAccounts(context, { users: ['no-one', 'no-two', 'no-one', '4321', '4294967295'] });
  expect(['no-one', '4321', '4294967295'].map(accounts.uid)).toEqual([undefined, 4321, undefined]);
  expect(commands.map(({ argv }) => argv[0])).toEqual(['getent']);
});

test('a name that the directory spells otherwise is found under both spellings', async () => {
  const { context } = rootedMachine();
  const rows = { passwd: 'kim:*:7001:7000::/srv/kim:/bin/sh\n', group: 'team:*:7000:\n' };
  const run = (command) => context.run({ ...command, argv: ['printf', '%s', rows[command.argv[1]]] });
  const accounts = await lookUpAccounts(
    { ...context, run },
    { users: ['Kim@AD.EXAMPLE'], groups: ['Team@AD.EXAMPLE'] },
  );
  expect(accounts.user('Kim@AD.EXAMPLE')).toEqual({ name: 'kim', uid: 7001, gid: 7000, home: '/srv/kim' });
  expect([accounts.uid('kim'), accounts.gid('Team@AD.EXAMPLE')]).toEqual([7001, 7000]);
});

test("a name is refused if the directory's spelling of it is another, local account", async () => {
  const { context } = rootedMachine({ '/etc/passwd': 'kim:x:1000:1000::/home/kim:/bin/sh\n' });
  const run = (command) => context.run({ ...command, argv: ['echo', 'kim:*:7001:7000::/srv/kim:/bin/sh'] });
  const accounts = await lookUpAccounts({ ...context, run }, { users: ['Kim', 'kim'] });
  const table = await readAccountTable({ ...context, run }, 'passwd', ['Kim']);

  for (const find of [accounts.user, table.find]) expect(() => find('Kim')).toThrow(/another account \(1000\)/);
  expect(accounts.uid('kim')).toBe(1000);
});
