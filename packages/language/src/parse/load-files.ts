import { compareText } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { decodeText } from '../site/decode-text.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { SiteTemplate } from '../site/site.ts';
import { type FileRole, type Place, roleOf, type SourceFile } from '../site/site-files.ts';
import { listingPath } from '../site/tree-listing.ts';
import { type Node, TreeReader } from '../yaml/yaml-tree.ts';
import { loadTrees } from './load-trees.ts';

export interface LoadedFiles {
  documents: Node[];
  files: Map<string, SourceFile>;
  templates: Map<string, SiteTemplate>;
  /** Whether every YAML file could be parsed. If not, a name that seems unknown may be defined after all. */
  isWhole: boolean;
}

function startOf(file: string, line = 1): Place {
  return { file, line, column: 1 };
}

function textOf({ path, bytes }: SourceFile, problems: ProblemList): string | undefined {
  if (bytes === undefined) return problems.error(startOf(path), 'The content of this file was not sent.');
  const decoded = decodeText(bytes);
  return 'text' in decoded ? decoded.text : problems.error(startOf(path, decoded.line), decoded.problem);
}

function checkSizes(sources: SourceFile[], problems: ProblemList): void {
  let [bytes, yamlBytes] = [0, 0];
  for (const [index, { path, size }] of sources.entries()) {
    const refuse = (limit: string): never =>
      problems.stop(startOf(path), `With this file the site passes its limit of ${limit}.`);
    bytes += size;
    yamlBytes += roleOf(path) === 'declarations' ? size : 0;
    if (index >= limits.siteFiles) refuse(`${limits.siteFiles} files`);
    if (bytes > limits.siteBytes) refuse(`${limits.siteBytes} bytes`);
    if (yamlBytes > limits.siteYamlBytes) refuse(`${limits.siteYamlBytes} bytes of YAML. Content belongs under files/`);
  }
}

/** Sorts a site's files by their roles, and parses those that declare things. */
export function loadFiles(given: readonly SourceFile[], problems: ProblemList): LoadedFiles {
  // Hidden files come with the listing, for the trees that are copied with `exact`.
  const isListed = given.some(({ path }) => path === listingPath);
  const roleHere = (path: string): FileRole => (isListed && path.startsWith('files/') ? 'files' : roleOf(path));
  const sources = given.filter(({ path }) => roleHere(path) !== 'ignored').sort((a, b) => compareText(a.path, b.path));
  checkSizes(sources, problems);
  if (!sources.some(({ path }) => roleOf(path) === 'declarations')) {
    // Applying a wrong folder by mistake would take every policy off the fleet.
    problems.stop(startOf('.'), 'The site has no .yaml, .yml or .json file outside files/ and templates/.');
  }
  const loaded: LoadedFiles = { documents: [], files: new Map(), templates: new Map(), isWhole: true };
  const reader = new TreeReader(problems);
  for (const source of sources) {
    const role = roleHere(source.path);
    const below = source.path.slice(role.length + 1);
    if (role === 'files') {
      loaded.files.set(below, source);
    } else if (role === 'templates') {
      loaded.templates.set(below, { file: source.path, source: textOf(source, problems) ?? '' });
    } else {
      const text = textOf(source, problems);
      const documents = text === undefined ? [] : reader.read(source.path, text);
      loaded.isWhole &&= documents.length > 0;
      for (const document of documents) loaded.documents.push(document);
    }
  }
  loadTrees(loaded.documents, loaded.files, problems);
  return loaded;
}
