import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { GuestMachine } from '../driver/guest-machine.ts';

export const base = 'dc=example,dc=test';

export const slapdConfiguration = `${['core', 'cosine', 'nis'].map((name) => `include /etc/ldap/schema/${name}.schema`).join('\n')}
database ldif
directory /srv/ldap/data
suffix ${base}
`;

export const entries = `dn: ${base}
objectClass: domain
dc: example

dn: uid=kim,${base}
objectClass: account
objectClass: posixAccount
uid: kim
cn: Kim
uidNumber: 7001
gidNumber: 7000
homeDirectory: /srv/kim

dn: cn=team,${base}
objectClass: posixGroup
cn: team
gidNumber: 7000
`;

export const sssdConfiguration = `[sssd]
services = nss
domains = example.test
[domain/example.test]
id_provider = ldap
auth_provider = none
ldap_uri = ldap://127.0.0.1
ldap_search_base = ${base}
ldap_id_use_start_tls = false
case_sensitive = false
`;

// Debian starts it with an init script, and the guest has no generator for those.
const nslcdUnit =
  '[Service]\nType=forking\nRuntimeDirectory=nslcd\nExecStartPre=chown nslcd /run/nslcd\nExecStart=nslcd\n';

export const key = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f';

export function directoryTests(machine: GuestMachine): void {
  const useSources = (sources: string) =>
    machine.shell(`sed -i -E 's/^(passwd|group):.*/\\1: ${sources}/' /etc/nsswitch.conf`);
  const startSlapd = () => machine.shell('slapd -f /srv/ldap/slapd.conf -h ldap://127.0.0.1');
  const stopSlapd = () =>
    machine.shell('pid=$(pidof slapd) || exit 0; kill $pid; while [ -e /proc/$pid ]; do sleep 0.2; done');
  const localRows = () => machine.shell("grep -hE 'kim|team' /etc/passwd /etc/group || true");
  const away = (cause: string) => ({ error: expect.stringMatching(`Can't tell whether there is a .*${cause}`) });
  const made = expect.objectContaining({ action: 'create' });

  async function expectLocalUser(name: string) {
    const [outcome] = await machine.enforce('user', { [name]: { system: true } });
    expect([outcome.action, outcome.error]).toEqual(['create', undefined]);
  }

  describe('directories', () => {
    beforeAll(async () => {
      await machine.guest.write('/run/systemd/system/nslcd.service', nslcdUnit);
      await machine.guest.write('/srv/ldap/slapd.conf', slapdConfiguration);
      await machine.guest.run('mkdir /srv/ldap/data; slapadd -f /srv/ldap/slapd.conf', entries);
    });
    afterAll(async () => {
      await useSources('files');
      await machine.shell('systemctl stop nslcd sssd');
      await stopSlapd();
    });

    test('sources that are listed, but not installed or not configured, are no obstacle', async () => {
      await useSources('files systemd sss winbind nis mysql');

      await expectLocalUser('unlisted');
    });

    test('while LDAP is away, no account counts as missing, and none gets a local twin', async () => {
      await machine.guest.write('/etc/nslcd.conf', `uri ldap://127.0.0.1\nbase ${base}\nreconnect_retrytime 1\n`);
      await useSources('files ldap');
      const batch = { kim: { groups: ['adm'] }, gone: { state: 'absent' }, daemon: { groups: ['team'] }, bin: {} };
      const silent = away('"ldap"');
      expect(await machine.enforce('user', batch)).toEqual([silent, silent, silent, {}]);

      await machine.shell('systemctl start nslcd');
      expect(await machine.enforce('user', { kim: batch.kim })).toEqual([silent]);
      expect(await machine.enforce('group', { team: {} })).toEqual([silent]);
      expect(await machine.enforce('authorized_key', { old: { user: 'kim', key, state: 'absent' } })).toEqual([silent]);
      const files = { '/srv/of-kim': { content: '', owner: 'kim' }, '/srv/of-7001': { content: '', owner: '7001' } };
      expect(await machine.preview('file', files)).toEqual([silent, made]);
      expect(await localRows()).toBe('');
    });

    test('once LDAP answers, its user joins a local group, and a new name is made locally', async () => {
      await startSlapd();
      await machine.shell('systemctl start nslcd; until getent passwd kim; do sleep 0.5; done');

      expect(await machine.enforce('user', { kim: { groups: ['adm'] } })).toEqual([
        { action: 'update', diff: 'groups: +adm' },
      ]);
      expect(await machine.enforce('user', { kim: { groups: ['adm'] } })).toEqual([{}]);
      expect(await localRows()).toMatch(/^adm:x:4:.*kim$/);
      await expectLocalUser('beside-ldap');
    });

    test('an sssd that is stopped or offline is not believed, and one that is online may respell a name', async () => {
      await machine.guest.write('/etc/sssd/sssd.conf', sssdConfiguration, '600');
      await useSources('files sss');
      expect(await machine.enforce('user', { kim: {} })).toEqual([away('sssd')]);

      await machine.shell('systemctl start sssd; until getent passwd kim; do sleep 0.5; done');
      const batch = { 'Kim@EXAMPLE.TEST': { groups: ['audio'] }, nobody2: { state: 'absent' } };
      expect(await machine.enforce('user', batch)).toEqual([{ action: 'update', diff: 'groups: +audio' }, {}]);
      await expectLocalUser('beside-sssd');

      await stopSlapd();
      expect(await machine.enforce('user', { lee: {} })).toEqual([away('example.test as offline')]);
    });

    test('a domain member whose winbind reaches no controller makes no user', async () => {
      await machine.guest.write('/etc/samba/smb.conf', '[global]\nsecurity = ads\nrealm = AD.TEST\nworkgroup = AD\n');
      await useSources('files winbind');

      expect(await machine.enforce('user', { lee: {} })).toEqual([away('winbind')]);
    });
  });
}
