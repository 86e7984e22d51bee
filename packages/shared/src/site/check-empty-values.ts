import { isAtLevel } from '../level.ts';
import type { LineSpec } from '../resources/line.ts';
import { lineHazards } from '../resources/line-hazards.ts';
import { splitFields } from './parse-resources.ts';
import type { ProblemList } from './problem-list.ts';
import type { ResourceDeclaration, Site } from './site.ts';
import { printable } from './wording.ts';

/** For what is written out. A stored site of the first level must still load, so there the agent refuses it. */
export function checkEmptyValues(
  { type, name, fields, place }: ResourceDeclaration,
  site: Site,
  problems: ProblemList,
): void {
  if (type !== 'line' || !isAtLevel(site, 2)) return;
  const spec = splitFields(fields).fields as LineSpec;
  const subject = printable(`line:${name.kind === 'literal' ? name.value : '…'}`);
  for (const hazard of lineHazards(spec)) problems.error(place, `${subject} ${hazard}`);
}
