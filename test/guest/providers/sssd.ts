import type { JsonObject } from '@trueup/shared/json';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { GuestMachine } from '../driver/guest-machine.ts';
import { base, entries, key, slapdConfiguration, sssdConfiguration } from './directory.ts';

const moreEntries = `
dn: uid=lee,${base}
objectClass: account
objectClass: posixAccount
uid: lee
cn: Lee
uidNumber: 7002
gidNumber: 7000
homeDirectory: /srv/lee

dn: cn=admins,${base}
objectClass: posixGroup
cn: admins
gidNumber: 7100
memberUid: kim

dn: cn=auditors,${base}
objectClass: posixGroup
cn: auditors
gidNumber: 7200
`;

const kim = 'Kim@EXAMPLE.TEST';
const team = 'TEAM@Example.Test';

/** One resource of each type that names an account. */
const resources: [type: string, name: string, spec: JsonObject][] = [
  ['directory', '/srv/kim', { owner: kim, group: team }],
  ['file', '/srv/kim/notes', { content: 'mine', owner: kim, group: team }],
  ['authorized_key', 'laptop', { user: kim, key }],
  ['cron', 'tidy', { user: kim, schedule: '@daily', command: 'true' }],
  ['exec', 'whoami', { user: kim, command: 'id -un >/srv/kim/ran', creates: '/srv/kim/ran' }],
  ['user', kim, { group: team, groups: ['audio', 'Admins@EXAMPLE.TEST'] }],
  ['group', team, { gid: 7000 }],
];

export function sssdTests(machine: GuestMachine): void {
  const startSlapd = () => machine.shell('slapd -f /srv/ldap/slapd.conf -h ldap://127.0.0.1');
  const stopSlapd = () =>
    machine.shell('pid=$(pidof slapd) || exit 0; kill $pid; while [ -e /proc/$pid ]; do sleep 0.2; done');
  const accounts = () => machine.shell('cat /etc/passwd /etc/group');
  const away = { error: expect.stringMatching(/Can't tell whether there is a (user|group)/) };

  async function enforceAll() {
    const outcomes = [];
    for (const [type, name, spec] of resources)
      outcomes.push(...(await machine.enforce(type, { [name]: spec }, { level: 2 })));
    return outcomes;
  }

  describe('users from slapd through sssd', () => {
    beforeAll(async () => {
      await machine.guest.write('/srv/ldap/slapd.conf', slapdConfiguration);
      await machine.guest.run('mkdir /srv/ldap/data; slapadd -f /srv/ldap/slapd.conf', entries + moreEntries);
      // Large directories are usually set not to list members.
      await machine.guest.write('/etc/sssd/sssd.conf', `${sssdConfiguration}ignore_group_members = true\n`, '600');
      await startSlapd();
      await machine.shell(`sed -i -E 's/^(passwd|group):.*/\\1: files sss/' /etc/nsswitch.conf
        systemctl start sssd; until getent passwd kim; do sleep 0.5; done`);
    });
    afterAll(async () => {
      await machine.shell("sed -i -E 's/^(passwd|group):.*/\\1: files/' /etc/nsswitch.conf; systemctl stop sssd");
      await stopSlapd();
    });

    test('every type finds a name that the directory spells otherwise', async () => {
      expect((await enforceAll()).map(({ action, error }) => error ?? action)).toEqual([
        ...['create', 'create', 'create', 'create', 'run', 'update', undefined],
      ]);

      const found = await machine.shell(`cd /srv/kim; stat -c %u:%g . notes .ssh/authorized_keys ran; cat ran
        tail -n 1 /etc/cron.d/trueup-tidy; grep -ihE 'kim|team' /etc/passwd /etc/group`);
      expect(found.split('\n')).toEqual([...Array(4).fill('7001:7000'), 'kim', '@daily kim true', 'audio:x:29:kim']);
    });

    test('only the directory can add a member to its group', async () => {
      const [{ error }] = await machine.enforce('user', { [kim]: { groups: ['auditors'] } });

      expect(error).toBe('The members of auditors come from a directory such as LDAP. Add kim there.');
    });

    test('while slapd is down, a cached user is served, and no other name counts as missing', async () => {
      const before = await accounts();
      await stopSlapd();
      await machine.shell('sss_cache --everything; chown root: /srv/kim/notes');

      expect(await machine.enforce('user', { lee: {} })).toEqual([away]);
      expect(await machine.enforce('file', { '/srv/of-lee': { content: '', owner: 'lee' } })).toEqual([away]);
      expect((await enforceAll()).map(({ diff, error }) => error ?? diff).filter(Boolean)).toEqual([
        `owner: root -> ${kim}\ngroup: root -> ${team}`,
      ]);
      expect(await accounts()).toBe(before);
    });

    test('while sssd is down, whatever names its accounts fails, and nothing changes', async () => {
      const before = await accounts();
      await machine.shell('systemctl stop sssd; rm -f /var/lib/sss/mc/* /srv/kim/ran');

      expect((await enforceAll()).map(({ error }) => ({ error }))).toEqual(resources.map(() => away));
      expect(
        await machine.enforce('authorized_key', { old: { user: kim, key, state: 'absent' } }, { level: 2 }),
      ).toEqual([away]);
      expect([await accounts(), await machine.shell('stat -c %u:%g /srv/kim/notes')]).toEqual([before, '7001:7000']);
    });

    test('once both are back, so are the users, and only the second level takes away a key', async () => {
      await startSlapd();
      await machine.shell('systemctl start sssd; until getent passwd lee; do sleep 0.5; done');
      const absent = { old: { user: kim, key, state: 'absent' } };

      expect(await machine.enforce('user', { lee: {} })).toEqual([{}]);
      expect(await machine.enforce('authorized_key', absent)).toEqual([{}]);
      expect(await machine.enforce('authorized_key', absent, { level: 2 })).toMatchObject([{ action: 'delete' }]);
    });

    test('a local user is made beside them, with the folders above its home', async () => {
      const [{ error }] = await machine.enforce('user', { deep: { home: '/srv/far/down/deep' } });

      expect([error, await machine.shell('stat -c %U /srv/far/down /srv/far/down/deep')]).toEqual([
        undefined,
        'root\ndeep',
      ]);
    });
  });
}
