// One boot for all that needs a real machine. The tests share it in this order, and build on what earlier ones left.
import { afterAll, beforeAll } from 'vitest';
import { guestNeeds, guestStartMs } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { GuestMachine } from './driver/guest-machine.ts';
import { repositoryTools } from './package-repositories.ts';
import { accountTests } from './providers/accounts.ts';
import { aptTests } from './providers/apt.ts';
import { dnfTests } from './providers/dnf.ts';
import { firewallTests } from './providers/firewall.ts';
import { mountTests } from './providers/mounts.ts';
import { rebootTests } from './providers/reboot.ts';
import { serviceTests } from './providers/services.ts';
import { sysctlTests } from './providers/sysctl.ts';

describeWith([...guestNeeds, ...repositoryTools], 'providers in the guest', () => {
  const machine = new GuestMachine();
  beforeAll(() => machine.start(), guestStartMs);
  afterAll(() => machine.stop());

  accountTests(machine);
  sysctlTests(machine);
  mountTests(machine);
  serviceTests(machine);
  aptTests(machine);
  dnfTests(machine);
  firewallTests(machine);
  rebootTests(machine);
});
