import { guestNeeds } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { networkMountTests } from './providers/network-mounts.ts';
import { suiteMachine } from './suites.ts';

describeWith(guestNeeds, 'on Debian 13', () => networkMountTests(suiteMachine({ system: 'debian-13' })));
