import { limitsPage } from './limits-page.ts';
import { resourcesPage } from './resources-page.ts';

/** The pages of the manual that are made from the code. */
export const referencePages = { 'docs/resources.md': resourcesPage, 'docs/limits.md': limitsPage };
