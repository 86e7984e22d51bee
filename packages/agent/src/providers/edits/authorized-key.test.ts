import { userInfo } from 'node:os';
import { expect, test } from 'vitest';
import { describeWith } from '../../../../../test/support/requirements.ts';
import { rootedMachine } from '../rooted-machine.fixture.ts';
import { authorizedKeyProvider } from './authorized-key.ts';

const key = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB';
const other = key.replaceAll('AQEB', 'AgIC');
const file = '/home/ada/.ssh/authorized_keys';
const passwd = (uid: number, gid: number) => ({ '/etc/passwd': `ada:x:${uid}:${gid}::/home/ada:/bin/sh\n` });
const forced = 'command="echo \\"a, b\\" # c",no-pty';

test.each([
  ['a new key', `${other} bob`, { key: `${key} ada\n` }, `${other} bob\n${key} ada\n`],
  ['another comment', `${key} laptop\n`, { key: `${key} ada` }, `${key} laptop\n`],
  ['commas and quotes', '', { key, options: ['command="echo \\"a, b\\" # c"', 'no-pty'] }, `${forced} ${key}\n`],
  ['other options', `no-pty ${key} laptop\n`, { key, options: [forced] }, `${forced} ${key} laptop\n`],
  ['options left out', `${forced} ${key}\n`, { key }, `${forced} ${key}\n`],
  ['no options', `${forced} ${key} x\n`, { key, options: [] }, `${key} x\n`],
  ['a second, freer copy', `restrict ${key}\n${key}\n`, { key, options: ['restrict'] }, `restrict ${key}\n`],
  ['a commented copy', `# ${key}\n`, { key }, `# ${key}\n${key}\n`],
  [
    'the key inside an option',
    `command="echo ${key}" ${other}\n`,
    { key, state: 'absent' },
    `command="echo ${key}" ${other}\n`,
  ],
  ['removing every copy', `${key} a\n${other}\n \t${forced}\t${key}\n`, { key, state: 'absent' }, `${other}\n`],
])('with %s', async (_title, before, spec, after) => {
  const machine = rootedMachine({ ...passwd(userInfo().uid, userInfo().gid), [file]: before });
  await machine.converge('authorized_key', 'x', { user: 'ada', ...spec });
  expect(machine.read(file)).toBe(after);
});

test('a user who is missing is a failure, unless planned or the key is to be absent', async () => {
  const spec = { user: 'ada', key };
  expect((await rootedMachine().enforce('authorized_key', 'x', spec)).error).toMatch(/no user "ada"/);
  expect(await rootedMachine().enforce('authorized_key', 'x', { ...spec, state: 'absent' })).toEqual({});
  const fresh = rootedMachine({}, { planned: (thing) => thing === 'user:ada' });
  expect(await fresh.preview('authorized_key', 'x', spec)).toMatchObject({ action: 'create' });
});

describeWith(['root', 'ssh-keygen'], 'for another user', () => {
  test("the folder and the file are that user's alone, and OpenSSH reads the line", async () => {
    const machine = rootedMachine(passwd(1234, 4321));
    await machine.converge('authorized_key', 'x', { user: 'ada', key: `${key} ada`, options: [forced] });
    expect(machine.sh(`stat -c '%u %g %a' home/ada/.ssh .${file}`)).toBe('1234 4321 700\n1234 4321 600\n');
    expect(machine.sh(`ssh-keygen -lf .${file}`)).toMatch(/^256 SHA256:\S+ ada \(ED25519\)\n$/);
  });

  test.each(['ln -s /root/.ssh .ssh', 'mkdir .ssh; ln -s /root/.ssh/authorized_keys .ssh/'])(
    '%s is refused',
    async (plant) => {
      const machine = rootedMachine({ ...passwd(1234, 4321), '/root/.ssh/authorized_keys': '' });
      machine.sh(`mkdir -p home/ada; cd home/ada; ${plant}; chown -hR 1234 .`);
      expect((await machine.enforce('authorized_key', 'x', { user: 'ada', key })).error).toMatch(/^Refused/);
      expect(machine.read('/root/.ssh/authorized_keys')).toBe('');
    },
  );
});

test('at the first level, a host that the first release left with one line stays so, and its revert works', async () => {
  const authority = { user: 'ada', key, options: ['cert-authority'] };
  const machine = rootedMachine({ ...passwd(userInfo().uid, userInfo().gid), [file]: `cert-authority ${key}\n` });
  const resource = { id: 'authorized_key:x', type: 'authorized_key', name: 'x', spec: { user: 'ada', key } };
  const observed = await authorizedKeyProvider.observe([resource, { ...resource, level: 2 }], machine.context);
  expect(observed).toMatchObject([{ splices: [] }, { splices: [{ added: [key], removed: [] }] }]);
  const former = { existed: true, lines: [{ text: key, index: 0 }] };
  await machine.converge('authorized_key', 'x', { ...authority, former });
  expect(machine.read(file)).toBe(`${key}\n`);
});
