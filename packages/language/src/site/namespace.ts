// A site's `namespace` key guards against applying it in the wrong place. It never chooses the namespace.

import type { Section } from '../parse/section.ts';
import type { SiteKeys } from '../parse/site-schema.ts';
import type { ProblemList } from './problem-list.ts';
import type { Site } from './site.ts';
import type { SiteProblem } from './site-files.ts';
import { quote } from './wording.ts';

/** Several files may give the key, so that each is guarded when it is applied alone. They must agree. */
export function parseNamespace(documents: Section<typeof SiteKeys>[], problems: ProblemList): Site['namespace'] {
  let first: Site['namespace'];
  for (const document of documents.filter(({ entries }) => entries.has('namespace'))) {
    const [name, place] = [document.value('namespace'), document.placeOf('namespace')];
    if (document.node('namespace') === undefined) {
      problems.warn(place, '"namespace" has no value, so it refuses no namespace. Name one, or remove the key.');
    }
    if (name === undefined) continue;
    first ??= { name, place };
    if (name !== first.name) problems.definedTwice('"namespace"', first.place, place);
  }
  return first;
}

/** The error for a site that names another namespace than the one that it was sent to. */
export function wrongNamespace({ namespace }: Site, sentTo: string): SiteProblem | undefined {
  if (namespace === undefined || namespace.name === sentTo) return undefined;
  const { name, place } = namespace;
  const fault = `This site is for the namespace ${quote(name)}, not ${quote(sentTo)}.`;
  return { ...place, message: `${fault} Use --namespace ${name}, or change "namespace" here.` };
}
