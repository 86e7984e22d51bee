// dnf and firewalld, as Debian 13 packages them. The tests share one boot in this order.
import { guestNeeds } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { repositoryTools } from './package-repositories.ts';
import { dnfTests, offerRpms } from './providers/dnf.ts';
import { dnfUpgradeTests } from './providers/dnf-upgrades.ts';
import { driftTests, rpmDrifts } from './providers/drift.ts';
import { firewalldTests } from './providers/firewall.ts';
import { suiteMachine } from './suites.ts';

describeWith([...guestNeeds, ...repositoryTools], "Red Hat's tools", () => {
  const machine = suiteMachine({ system: 'debian-13' }, offerRpms);

  dnfTests(machine);
  driftTests(machine, rpmDrifts);
  dnfUpgradeTests(machine);
  firewalldTests(machine);
});
