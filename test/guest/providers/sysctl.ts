import { describe, expect, test } from 'vitest';
import { testContract } from '../../contract/contract-suite.ts';
import type { GuestMachine } from '../driver/guest-machine.ts';

export function sysctlTests(machine: GuestMachine): void {
  describe('sysctl', () => {
    testContract(() => machine, {
      sysctl: {
        type: 'sysctl',
        name: 'vm.swappiness',
        spec: { value: '7' },
        inspect: 'cat /proc/sys/vm/swappiness; grep -s ^vm /etc/sysctl.d/99-trueup.conf || true',
        expected: '7\nvm.swappiness = 7',
        drift: 'echo 9 >/proc/sys/vm/swappiness',
        absent: { spec: { state: 'absent' }, expected: '7' },
        bad: { name: 'vm.swapiness', spec: { value: '1' }, error: /The kernel has no vm.swapiness/ },
        reverts: true,
      },
    });

    test('tabs from the kernel are no drift, and checking starts no process', async () => {
      const batch = { 'net.ipv4.tcp_rmem': { value: '4096  90000 6291456' } };
      await machine.enforce('sysctl', batch);

      expect(await machine.shell('cat /proc/sys/net/ipv4/tcp_rmem')).toBe('4096\t90000\t6291456');
      expect(await machine.enforce('sysctl', batch)).toEqual([{}]);
      expect(machine.commands).toEqual([]);
    });

    test('a value that the kernel refuses or rewords changes nothing', async () => {
      const outcomes = await machine.enforce('sysctl', {
        'vm.swappiness': { value: '0x10' },
        'vm.dirty_ratio': { value: 'lots' },
      });

      expect(outcomes.map(({ error }) => error)).toEqual([
        expect.stringMatching(/into "16"/),
        expect.stringMatching(/refused/),
      ]);
      expect(await machine.shell('cat /proc/sys/vm/swappiness; grep ^vm /etc/sysctl.d/99-trueup.conf || true')).toBe(
        '60',
      );
    });

    test('a list that the kernel refuses half way is put back', async () => {
      const [outcome] = await machine.enforce('sysctl', { 'net.ipv4.tcp_rmem': { value: '8192 lots 6291456' } });

      expect(outcome.error).toMatch(/refused/);
      expect(await machine.shell('cat /proc/sys/net/ipv4/tcp_rmem')).toBe('4096\t90000\t6291456');
    });
  });
}
