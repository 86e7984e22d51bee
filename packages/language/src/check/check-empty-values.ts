import { isAtLevel } from '@trueup/shared/level';
import type { LineSpec } from '@trueup/shared/resources/line';
import { lineHazards } from '@trueup/shared/resources/line-hazards';
import { splitFields } from '../parse/parse-resources.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { ResourceDeclaration, Site } from '../site/site.ts';
import { printable } from '../site/wording.ts';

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
