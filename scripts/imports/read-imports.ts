import { existsSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';

export interface Import {
  /** From the project's root, as `to` is. */
  from: string;
  /** As it is written. */
  specifier: string;
  /** The imported file, unless it is a library's. */
  to?: string;
  /** Loading `from` loads it too: it is neither `import type` nor `import()`. */
  isEager: boolean;
}

const statements =
  /^(import type|export type|import|export) [^;']*?\bfrom '([^']+)'|^import '([^']+)'|\bimport\(\s*'([^']+)'/gm;

function resolve(from: string, specifier: string): string | undefined {
  if (specifier.startsWith('.')) return path.join(path.dirname(from), specifier);
  const [, name, file] = /^@trueup\/([^/]+)\/(.+)/.exec(specifier) ?? [];
  return name && `packages/${name}/src/${file}.ts`;
}

export function importsOf(from: string, text: string): Import[] {
  return [...text.matchAll(statements)].map(([, form, named, bare, dynamic]) => {
    const specifier = named ?? bare ?? dynamic ?? '';
    return { from, specifier, to: resolve(from, specifier), isEager: !dynamic && !form?.endsWith(' type') };
  });
}

/** Every import in every package, its tests included. */
export function readImports(): Import[] {
  return readdirSync('packages')
    .map((name) => `packages/${name}/src`)
    .filter(existsSync)
    .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((file) => `${folder}/${file}`))
    .filter((file) => /\.tsx?$/.test(file))
    .flatMap((file) => importsOf(file, readFileSync(file, 'utf8')));
}
