import { guestNeeds } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { repositoryTools } from './package-repositories.ts';
import { packageSuite } from './suites.ts';

describeWith([...guestNeeds, ...repositoryTools], 'packages on Debian 12', () => packageSuite({ system: 'debian-12' }));
