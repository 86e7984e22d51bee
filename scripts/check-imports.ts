// Fails when an import points the wrong way between packages. docs/architecture.md gives the rules.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';

/** The only files that put packages together. They must load the other packages lazily. */
const composers = /^packages\/cli\/src\/commands\/(server|demo|local)(\.ts$|\/)/;
const imports = /(import type [^;]*?from|import\(|from|import)\s*'([^']+)'/g;

function targetPackage(file: string, specifier: string): string | undefined {
  if (specifier.startsWith('@trueup/')) return specifier.split('/')[1];
  if (!specifier.startsWith('.')) return undefined;
  const [top, name] = path.join(path.dirname(file), specifier).split('/');
  return top === 'packages' ? name : undefined;
}

function problemsIn(file: string): string[] {
  const own = file.split('/')[1];
  return [...readFileSync(file, 'utf8').matchAll(imports)].flatMap(([, form = '', specifier = '']) => {
    const target = targetPackage(file, specifier);
    if (target === undefined || target === own || target === 'shared') return [];
    if (target === 'language' && (own === 'server' || own === 'cli')) return [];
    if (!composers.test(file)) return [`${file}: ${own} must not import ${specifier}`];
    return form === 'import(' || form.startsWith('import type') ? [] : [`${file}: load ${specifier} lazily`];
  });
}

const problems = readdirSync('packages')
  .filter((name) => existsSync(`packages/${name}/src`))
  .flatMap((name) =>
    readdirSync(`packages/${name}/src`, { recursive: true, encoding: 'utf8' }).map((f) => `packages/${name}/src/${f}`),
  )
  .filter((file) => /\.tsx?$/.test(file))
  .flatMap(problemsIn);

for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
