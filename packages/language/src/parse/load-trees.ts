import { posix } from 'node:path';
import type { ProblemList } from '../site/problem-list.ts';
import type { SourceFile } from '../site/site-files.ts';
import { listingName, listingPath, parseListing, skippedIn } from '../site/tree-listing.ts';
import { printable, quote } from '../site/wording.ts';
import type { Node } from '../yaml/yaml-tree.ts';
import { liesIn, SourceTrees, type SourceUse } from './source-trees.ts';

const namesShown = 10;

function warnOfSkipped(use: SourceUse, skipped: string[], problems: ProblemList): void {
  const paths = skipped.filter((path) => path !== use.start && liesIn(use, path));
  if (paths.length === 0) return;
  const more = paths.length > namesShown ? ` and ${paths.length - namesShown} more` : '';
  const names = paths
    .slice(0, namesShown)
    .map((path) => quote(`files/${path}`))
    .join(', ');
  const verb = use.end === undefined ? 'skips' : 'may skip';
  const fix = 'Set "exact: true" to copy hidden files and empty folders too.';
  problems.warn(use.place, `The copy to ${printable(use.subject)} ${verb} ${names}${more}. ${fix}`);
}

/**
 * Says what each copy of a tree skips. It also adds to `files` the folders that `exact` may find without a regular
 * file in them, each under its path with a final slash.
 */
export function loadTrees(documents: Node[], files: Map<string, SourceFile>, problems: ProblemList): void {
  const file = files.get(listingName);
  if (!file) return;
  const trees = new SourceTrees(() => documents);
  const listing = parseListing(file.bytes);
  if (listing === null) {
    const cause = 'but the site was sent without its hidden files, empty folders and links. Upgrade "trueup".';
    for (const { isExact, subject, place } of trees.uses) {
      if (isExact) problems.error(place, `${printable(subject)} has "exact", ${cause}`);
    }
    return;
  }
  if (!listing) {
    problems.error({ file: listingPath, line: 1, column: 1 }, 'This name is kept for "trueup". Remove the file.');
    return;
  }
  const skipped = skippedIn(listing);
  for (const use of trees.uses) if (!use.isExact) warnOfSkipped(use, skipped, problems);
  for (const folder of [...listing.emptyFolders, ...listing.links.map(([path]) => posix.dirname(path))]) {
    if (folder !== '.' && trees.isExact(`${folder}/`)) files.set(`${folder}/`, file);
  }
}
