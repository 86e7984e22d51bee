import { expect, test } from 'vitest';
import type { GuestMachine } from '../driver/guest-machine.ts';
import { unitRunning } from './services.ts';

export function rebootTests(machine: GuestMachine): void {
  test('what was declared is back after a reboot, with no agent to set it', async () => {
    await machine.shell('systemctl enable --quiet nftables');
    const declared = {
      firewall: { lasting: { ports: ['7000/tcp'], action: 'drop' } },
      sysctl: { 'vm.swappiness': { value: '11' } },
      mount: { '/mnt/a b#c': { device: 'tmpfs', fstype: 'tmpfs', options: 'size=1m' } },
      service: { lasting: { unit: unitRunning('sleep infinity'), enabled: true } },
    };
    for (const [type, batch] of Object.entries(declared)) await machine.enforce(type, batch);

    await machine.guest.reboot();

    const found = await machine.shell(`
      nft list table inet trueup | grep -o 'tcp dport 7000.*'
      cat /proc/sys/vm/swappiness
      findmnt -no FSTYPE '/mnt/a b#c'
      systemctl is-active lasting`);
    expect(found).toBe('tcp dport 7000 drop\n11\ntmpfs\nactive');
  });
}
