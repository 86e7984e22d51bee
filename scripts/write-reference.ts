import { writeFileSync } from 'node:fs';
import { referencePages } from './reference/pages.ts';

for (const [file, make] of Object.entries(referencePages)) writeFileSync(file, make());
