import path from 'node:path';
import { findCycle } from '@trueup/language/site/find-cycle';
import { groupBy } from '@trueup/shared/group-by';
import type { Import } from './read-imports.ts';

export interface Rules {
  /** The other packages that each package may import. */
  packages: Record<string, string[]>;
  /** The files that put packages together. They may import any package, but only lazily. */
  composers: RegExp;
  /** For a folder, its sub-folders from the top down. Each may import only those after it. */
  layers: Record<string, string[]>;
  /** Libraries that some source files must not import. */
  bans: { library: RegExp; files: RegExp; reason: string }[];
}

/** An import as seen from the deepest folder that holds both files, between two of that folder's entries. */
interface Edge {
  folder: string;
  from: string;
  to: string;
  cause: Import;
}

const packageOf = (file: string): string => file.split('/')[1] ?? '';
const isSource = ({ from }: Import): boolean => !/\.(test|fixture)\.tsx?$/.test(from);
const isFolder = (entry: string): boolean => path.extname(entry) === '';
const describe = ({ from, specifier }: Import): string => `${from} imports ${specifier}`;

function packageProblems(one: Import, rules: Rules): string[] {
  const own = packageOf(one.from);
  if (!one.to?.startsWith('packages/')) return [];
  const other = packageOf(one.to);
  if (other === own || rules.packages[own]?.includes(other)) return [];
  if (!rules.composers.test(one.from)) return [`${describe(one)}: ${own} must not import ${other}`];
  return one.isEager ? [`${describe(one)}: load it lazily`] : [];
}

function edgesOf(cause: Import): Edge[] {
  if (!cause.to || cause.to === cause.from || packageOf(cause.to) !== packageOf(cause.from)) return [];
  const from = cause.from.split('/');
  const to = cause.to.split('/');
  const depth = from.findIndex((entry, index) => entry !== to[index]);
  return [{ folder: from.slice(0, depth).join('/'), from: from[depth] ?? '', to: to[depth] ?? '', cause }];
}

function layerProblems({ folder, from, to, cause }: Edge, rules: Rules): string[] {
  const layers = rules.layers[folder];
  if (!layers) return [];
  const unlisted = [from, to].filter((entry) => isFolder(entry) && !layers.includes(entry));
  if (unlisted.length > 0) return unlisted.map((entry) => `${folder}/${entry} has no place in the layers`);
  const pointsUp = isFolder(from) && isFolder(to) && layers.indexOf(to) < layers.indexOf(from);
  return pointsUp ? [`${describe(cause)}: ${from} is below ${to}`] : [];
}

/** Any cycle between files or between folders shows as one among the entries of a single folder. */
function cycleProblems(folder: string, edges: Edge[]): string[] {
  const leaving = groupBy(edges, ({ from }) => from);
  const cycle = findCycle(leaving.keys(), (entry) => (leaving.get(entry) ?? []).map(({ to }) => to));
  if (!cycle) return [];
  const causes = cycle.flatMap((entry, index) => leaving.get(entry)?.find(({ to }) => to === cycle[index + 1]) ?? []);
  return [[`${folder} has a cycle: ${cycle.join(' -> ')}`, ...causes.map(({ cause }) => describe(cause))].join('\n  ')];
}

/** Tests keep to the rules between packages. Inside its package, a test may import whatever it needs. */
export function importProblems(imports: Import[], rules: Rules): string[] {
  const inSource = imports.filter(isSource);
  const edges = inSource.flatMap(edgesOf);
  const problems = [
    ...imports.flatMap((one) => packageProblems(one, rules)),
    ...rules.bans.flatMap(({ library, files, reason }) =>
      inSource
        .filter(({ from, specifier }) => files.test(from) && library.test(specifier))
        .map((one) => `${describe(one)}: ${reason}`),
    ),
    ...edges.flatMap((edge) => layerProblems(edge, rules)),
    ...[...groupBy(edges, ({ folder }) => folder)].flatMap(([folder, inside]) => cycleProblems(folder, inside)),
  ];
  return [...new Set(problems)];
}
