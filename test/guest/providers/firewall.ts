import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { testContract } from '../../contract/contract-suite.ts';
import type { GuestMachine } from '../driver/guest-machine.ts';

const peer = `
  ip netns add peer
  ip link add near type veth peer far netns peer
  ip address add 192.0.2.1/24 dev near; ip link set near up
  ip -n peer address add 192.0.2.2/24 dev far; ip -n peer link set far up
  systemd-run --quiet --unit=listening systemd-socket-activate --accept -l 8001 -l 8002 -l 8003 -l 8004 true`;

/** firewall-cmd takes seconds to start here. */
const inZone = (call: string) =>
  `busctl --quiet --timeout=300 call org.fedoraproject.FirewallD1 /org/fedoraproject/FirewallD1 org.fedoraproject.FirewallD1.zone ${call}`;

const foreignTable =
  "nft 'add table ip docker; add chain ip docker DOCKER; add rule ip docker DOCKER tcp dport 5 accept'";

/** In an order that would give another result, if order counted. Refusals are rejects, which need no timeout. */
const layeredRules = {
  rest: { action: 'reject' },
  ssh: { ports: ['ssh'] },
  open: { ports: ['8001-8002/tcp'] },
  closed: { ports: ['8003/tcp'], action: 'reject' },
  friend: { ports: ['8003/tcp'], from: ['192.0.2.0/24', '2001:db8::/32'] },
  foe: { ports: ['8002/tcp'], from: ['192.0.2.2'], action: 'reject' },
};
const noRules = Object.fromEntries(Object.keys(layeredRules).map((label) => [label, { state: 'absent' }]));

function helpersFor(machine: GuestMachine) {
  const reachable = () =>
    machine.shell(`ip netns exec peer bash -c 'for port in {8001..8004}; do
      if : 2>/dev/null >/dev/tcp/192.0.2.1/$port; then echo $port; fi; done' | xargs`);

  async function converge(batch: Parameters<GuestMachine['enforce']>[1]) {
    const outcomes = await machine.enforce('firewall', batch);
    expect(outcomes.flatMap(({ error }) => error ?? [])).toEqual([]);
  }

  return { reachable, converge };
}

export function nftablesTests(machine: GuestMachine): void {
  const { reachable, converge } = helpersFor(machine);

  describe('nftables', () => {
    beforeAll(() => machine.shell(`${peer}\n${foreignTable}`));

    testContract(() => machine, {
      firewall: {
        type: 'firewall',
        name: 'web "tier"',
        spec: { ports: ['https', '60000-61000/udp'] },
        inspect: "nft list ruleset | grep 'dport [46]' | xargs; ls /etc/trueup 2>/dev/null || true",
        expected: 'tcp dport 443 accept udp dport 60000-61000 accept\nfirewall.nft',
        drift: 'nft insert rule inet trueup input tcp dport 443 drop',
        absent: { spec: { state: 'absent' }, expected: '' },
        bad: { name: 'typo', spec: { ports: ['htps'] }, error: /no service "htps"/ },
        reverts: true,
      },
    });

    test('the most specific rule wins, and chains of others are left alone', async () => {
      await expect.poll(reachable).toBe('8001 8002 8003 8004');

      await converge(layeredRules);
      expect(await reachable()).toBe('8001 8003');

      await converge(noRules);
      expect(await reachable()).toBe('8001 8002 8003 8004');
      expect(await machine.shell("nft list ruleset | grep -E '^table|dport' | xargs")).toBe(
        'table ip docker { tcp dport 5 accept',
      );
    });

    test('when the saved rules are lost, repairing one rule keeps the others in force', async () => {
      await converge({ ssh: layeredRules.ssh, open: layeredRules.open, rest: layeredRules.rest });
      await machine.shell('rm /etc/trueup/firewall.nft');

      await converge({ open: layeredRules.open });

      expect(await reachable()).toBe('8001 8002');
      await converge(noRules);
    });
  });
}

export function firewalldTests(machine: GuestMachine): void {
  const { reachable, converge } = helpersFor(machine);

  describe('firewalld', () => {
    beforeAll(async () => {
      await machine.shell(`${peer}\n${foreignTable}`);
      await machine.shell(`systemctl start firewalld; ${inZone('addPort sssi public 9999 tcp 0')}`);
    });
    afterAll(() => machine.shell('systemctl stop firewalld'));

    testContract(() => machine, {
      firewall: {
        type: 'firewall',
        name: 'web',
        spec: { ports: ['https'] },
        inspect:
          "grep -sh https /etc/firewalld/zones/public.xml || true; nft list chain inet firewalld filter_IN_public_allow | grep -o 'dport 443' || true",
        expected: '<service name="https"/>\ndport 443',
        drift: inZone('removeService ss public https'),
        absent: { spec: { state: 'absent' }, expected: '' },
        bad: { name: 'typo', spec: { ports: ['htps'] }, error: /INVALID_SERVICE/ },
        reverts: true,
      },
    });

    test('the same rules give the same result, and what was there before stays', async () => {
      await converge(layeredRules);
      expect(await reachable()).toBe('8001 8003');

      await converge({ ...noRules, open: { ports: ['8002/tcp'] } });
      expect(await reachable()).toBe('8002');
      expect(await machine.shell("nft list ruleset | grep -oE 'tcp dport [0-9-]+' | sort -u | xargs")).toBe(
        'tcp dport 22 tcp dport 5 tcp dport 8002 tcp dport 9999',
      );
    });

    test('a change that is refused leaves the old rule in force', async () => {
      const [refused] = await machine.enforce('firewall', { open: { ports: ['htps'] } });

      expect(refused.error).toMatch(/INVALID_SERVICE/);
      expect(await reachable()).toBe('8002');
    });

    test('a port that was open before outlasts a range around it', async () => {
      await machine.shell(
        `firewall-cmd --quiet --permanent --add-port=8004/tcp; ${inZone('addPort sssi public 8004 tcp 0')}`,
      );
      await converge({ range: { ports: ['8003-8005/tcp'] } });

      await converge({ range: { state: 'absent' } });

      expect(await reachable()).toBe('8002 8004');
    });

    test('the revert of an absent rule opens only what that closed', async () => {
      const [closed] = await machine.enforce('firewall', {
        shut: { state: 'absent', ports: ['8001/tcp', '8004/tcp'] },
      });
      expect(closed.diff).toBe('- public: port 8004/tcp (runtime)\n- public: port 8004/tcp (permanent)');
      expect(closed.removes).toEqual(['public: port 8004/tcp']);

      await converge({ shut: closed.inverse ?? {} });

      expect(await reachable()).toBe('8002 8004');
    });

    test('an unknown zone fails alone', async () => {
      const outcomes = await machine.preview('firewall', {
        lost: { ports: ['http'], zone: 'nope' },
        found: { ports: ['http'], zone: 'dmz' },
      });

      expect(outcomes).toMatchObject([{ error: expect.stringMatching(/INVALID_ZONE/) }, { action: 'create' }]);
    });
  });
}
