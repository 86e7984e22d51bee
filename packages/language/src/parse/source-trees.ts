import { posix } from 'node:path';
import { limits } from '@trueup/shared/limits';
import { traitsOf, unusualTypes } from '@trueup/shared/resources/traits';
import { decodeText } from '../site/decode-text.ts';
import { type Place, roleOf, type SiteFile, type SiteFiles } from '../site/site-files.ts';
import { listingFile, type TreeListing } from '../site/tree-listing.ts';
import type { Node } from '../yaml/yaml-tree.ts';

/** A `source`, or a provider's `program`, as it is written. A template in it may come to any text. */
export interface SourceUse {
  /** The resource, for messages. */
  subject: string;
  place: Place;
  /** The path below files/ starts with this. Without a template it is the whole path, and ends in a slash. */
  start: string;
  /** With a template, the path ends in this. */
  end?: string;
  isTree: boolean;
  isExact: boolean;
}

/** They count in a resource of any type, since a module may hand its parameter on. */
const sourceFields = [...new Set([...unusualTypes.values()].flatMap(({ sourceField }) => sourceField ?? []))];

const child = (node: Node | undefined, key: string): Node | undefined =>
  node?.kind === 'map' ? node.entries.get(key)?.node : undefined;

const textOf = (node: Node | undefined): string | undefined =>
  node?.kind === 'scalar' && node.value !== null ? node.text : undefined;

const mayBeTrue = (node: Node | undefined): boolean => !/^(false|no|off)$/i.test(textOf(node) ?? 'false');

function thingsOf(documents: Node[], kind: string): Node[] {
  const sections = documents.map((document) => child(document, kind));
  return sections.flatMap((each) => (each?.kind === 'map' ? [...each.entries.values()].map(({ node }) => node) : []));
}

function useOf(owner: Node, source: Node | undefined): SourceUse[] {
  const written = textOf(source);
  if (source === undefined || !written || textOf(child(owner, 'state')) === 'absent') return [];
  const path = posix.normalize(`${written}/`).replace(/^(\.|files)\//, '');
  const [, start = path, end] = (source.tag !== '!raw' && /^(.*?)\{[{%#].*[}%#]\}(.*)$/s.exec(path)) || [];
  const type = textOf(child(owner, 'type'));
  const subject = `${type}:${textOf(child(owner, 'name'))}`;
  const { tree } = traitsOf(type ?? '');
  const isExact = tree !== undefined && mayBeTrue(child(owner, tree.exactField));
  return [{ subject, place: source.place, start, end, isTree: tree !== undefined, isExact }];
}

function usesIn(documents: Node[]): SourceUse[] {
  const owners = [...thingsOf(documents, 'policies'), ...thingsOf(documents, 'modules')];
  const lists = [
    ...owners.map((owner) => child(owner, 'resources')),
    ...thingsOf(documents, 'tasks').map((task) => child(task, 'steps')),
  ];
  const resources = lists.flatMap((list) => (list?.kind === 'list' ? list.items : []));
  return [
    ...resources.flatMap((resource) => sourceFields.flatMap((field) => useOf(resource, child(resource, field)))),
    ...thingsOf(documents, 'providers').flatMap((provider) => useOf(provider, child(provider, 'program'))),
  ];
}

/** Whether it may be the `source`. A folder is a path with a final slash, and files/ itself is empty. */
function mayName({ start, end }: SourceUse, folder: string): boolean {
  return end === undefined ? folder === start : folder !== '' && folder.startsWith(start) && folder.endsWith(end);
}

/** Whether the path lies in the use's tree. Only folders from `top` down count. */
export function liesIn(use: SourceUse, path: string, top = ''): boolean {
  if (!use.isTree || !path.startsWith(use.start)) return false;
  const folders = ['', ...[...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index + 1))];
  return folders.some((folder) => folder.length >= top.length && mayName(use, folder));
}

function declarationsOf(files: SiteFiles): { path: string; text: string }[] {
  return [...files].flatMap(([path, { bytes }]) => {
    const decoded = roleOf(path) === 'declarations' && bytes && decodeText(bytes);
    return decoded && 'text' in decoded ? [{ path, ...decoded }] : [];
  });
}

/** Whether the texts have all the words that copying a tree takes. With `listed`, that of one that needs the listing. */
function mayCopyTree(texts: { text: string }[], { listed = false } = {}): boolean {
  const mention = (pattern: string): boolean => texts.some(({ text }) => new RegExp(pattern).test(text));
  return [...unusualTypes].some(([type, { sourceField, tree }]) => {
    if (!tree || !mention(type)) return false;
    if (!listed) return mention(`\\b${sourceField}\\b`);
    return mention(`${sourceField}`) && mention(`\\b(${tree.exactField}|${tree.purgeField})\\b`);
  });
}

/** Whether `exact` or `purge` may depend on the listing. It goes by words alone, so that it costs the server little. */
export function needsListing(files: SiteFiles): boolean {
  return mayCopyTree(declarationsOf(files), { listed: true });
}

/** Even an empty listing says something where one is needed: that nothing was left out. */
export function listingFor(files: SiteFiles, listing: TreeListing): SiteFile | undefined {
  return Object.values(listing).some((list) => list.length > 0) || needsListing(files)
    ? listingFile(listing)
    : undefined;
}

/**
 * Which parts of files/ the site copies, and how. It is needed before the site can be checked, because it decides what
 * is read: a hidden file, which may be `.env` or `.git`, leaves the operator's machine only where `exact` asks for it.
 */
export class SourceTrees {
  #uses: SourceUse[] | undefined;

  constructor(private readonly documents: () => Node[]) {}

  get uses(): SourceUse[] {
    this.#uses ??= usesIn(this.documents());
    return this.#uses;
  }

  /**
   * Parsing a large site is slow, so it waits for the first question. Ask only about hidden files, links and empty
   * folders, which most sites lack. Faults in the declarations are left to the check of the site.
   */
  static async of(files: SiteFiles): Promise<SourceTrees> {
    const texts = declarationsOf(files);
    const isTooLarge = texts.reduce((sum, { text }) => sum + text.length, 0) > limits.siteYamlBytes;
    if (!mayCopyTree(texts) || isTooLarge) return new SourceTrees(() => []);
    const [{ TreeReader }, { ProblemList }] = await Promise.all([
      import('../yaml/yaml-tree.ts'),
      import('../site/problem-list.ts'),
    ]);
    return new SourceTrees(() => {
      const problems = new ProblemList();
      const reader = new TreeReader(problems);
      const documents: Node[] = [];
      problems.gather(() => {
        for (const { path, text } of texts) documents.push(...reader.read(path, text));
      });
      return documents;
    });
  }

  /** Whether a resource may copy the folder that has this entry. A template may come to files/ itself. */
  mayCopy(path: string): boolean {
    return this.uses.some((use) => use.isTree && `${path}/`.startsWith(use.start));
  }

  /** Behind a link that was followed, `top` is that link: a tree above it copies the link, and not what it leads to. */
  isExact(path: string, top = ''): boolean {
    return this.uses.some((use) => use.isExact && liesIn(use, path, top));
  }

  /** Whether something may read through this link, which lies in an exact tree. */
  follows(link: string): boolean {
    const path = `${link}/`;
    return this.uses.some(({ start, isExact }) => start.startsWith(path) || (!isExact && path.startsWith(start)));
  }
}
