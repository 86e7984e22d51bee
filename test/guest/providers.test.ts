import { guestNeeds } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { providerSuite } from './suites.ts';

describeWith(guestNeeds, 'providers on Debian 12', () => providerSuite({ system: 'debian-12' }));
