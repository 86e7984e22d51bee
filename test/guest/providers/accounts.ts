import { describe, expect, test } from 'vitest';
import { testContract } from '../../contract/contract-suite.ts';
import type { GuestMachine } from '../driver/guest-machine.ts';

const hash = '$y$j9T$c2FsdA$aGFzaA';

export function accountTests(machine: GuestMachine): void {
  describe('accounts', () => {
    testContract(() => machine, {
      group: {
        type: 'group',
        name: 'crew',
        spec: { gid: 2100 },
        inspect: 'grep ^crew: /etc/group || true',
        expected: 'crew:x:2100:',
        drift: 'groupmod --gid 2101 crew',
        absent: { spec: { state: 'absent' }, expected: '' },
        bad: { name: 'second-root', spec: { gid: 0 }, error: /already exists/ },
      },
      user: {
        type: 'user',
        name: 'deploy',
        spec: { uid: 2200, group: 'crew', groups: ['adm'], shell: '/bin/bash', comment: '-r', password_hash: hash },
        inspect: 'grep -h deploy /etc/passwd /etc/group /etc/shadow | cut -d : -f 1-7 || true',
        expected: /^deploy:x:2200:2100:-r:\/home\/deploy:\/bin\/bash\nadm:x:4:deploy\ndeploy:\$y\$j9T\$c2FsdA\$aGFzaA:/,
        drift: "usermod --shell /bin/sh --groups '' --password '!' deploy",
        absent: { spec: { state: 'absent' }, expected: '' },
        bad: { name: 'lost', spec: { groups: ['nowhere'] }, error: /There is no group nowhere/ },
      },
    });

    test('a password hash shows in no diff and no command line', async () => {
      const outcomes = await machine.enforce('user', { deploy: { password_hash: '$6$other$hash' } });

      expect(outcomes).toEqual([{ action: 'update', diff: 'password_hash: changed' }]);
      expect(machine.commands.join()).not.toContain('other');
    });

    test('groups from two policies add up, and a group that no one manages stays', async () => {
      await machine.shell('usermod --append --groups audio deploy');
      await machine.enforce('user', { deploy: { groups: ['video'], not_in_groups: ['adm'] } });
      await machine.enforce('user', { deploy: { groups: ['50'] } });

      expect(await machine.shell('id -Gn deploy')).toBe('crew audio video staff');
      expect(await machine.enforce('user', { deploy: { groups: ['video'] } })).toEqual([{}]);
    });

    test("users of one batch can be in each other's groups, and keep the numbers that they ask for", async () => {
      const outcomes = await machine.enforce('user', {
        ann: { groups: ['bob'] },
        bob: { groups: ['ann'], uid: 2201 },
        crew: { system: true },
      });

      expect(outcomes.map(({ error }) => error)).toEqual([undefined, undefined, undefined]);
      expect(await machine.shell('id -Gn ann; id -u bob; id -g crew; ls /home')).toBe(
        'ann bob\n2201\n2100\nann\nbob\ndeploy',
      );
    });

    test('a preview accepts a group that an earlier step will make', async () => {
      const outcomes = await machine.preview('user', { app: { group: 'later' } }, { planned: ['group:later'] });

      expect(outcomes).toEqual([{ action: 'create', diff: 'group: later\nalso makes its home, if that is missing' }]);
    });

    test('a diff names the group and the memberships that go with a user, and whom a new number reaches', async () => {
      await machine.shell('useradd --user-group --groups audio leaver');
      const [renumbered] = await machine.preview('group', { leaver: { gid: 2300 } });
      expect(renumbered.diff).toMatch(/-> 2300\nalso the gid of: leaver$/);
      const [shared] = await machine.preview('user', { ann: { state: 'absent' } });
      expect(shared.removes).toBeUndefined();

      const [outcome] = await machine.enforce('user', { leaver: { state: 'absent' } });

      expect(outcome.diff).toMatch(/\ngroups: -audio\nalso removes the group: leaver$/);
      expect(outcome.removes).toEqual(['group:leaver']);
      expect(await machine.shell('grep leaver /etc/group || true')).toBe('');
    });
  });
}
