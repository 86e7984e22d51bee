import { readFileSync, realpathSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type Plugin } from 'esbuild';

/** A piece of the product's source, and what stands in its place in one bundle. */
export interface Patch {
  file: string;
  original: string;
  replacement: string;
}

/** Nearly all that a seed allocates dies with it, so a large young generation saves most collections. */
export const nodeFlags = ['--max-semi-space-size=64'];

const root = fileURLToPath(new URL('../..', import.meta.url));

/** Kysely freezes every node of every query, which only guards against mistakes, and makes copying them slow. */
const unfrozenQueries: Patch = {
  file: 'node_modules/kysely/dist/esm/util/object-utils.js',
  original: 'Object.freeze(obj)',
  replacement: 'obj',
};

function patching({ file, original, replacement }: Patch): Plugin {
  const patched = realpathSync(path.join(root, file));
  const [before, after, ...more] = readFileSync(patched, 'utf8').split(original);
  if (after === undefined || more.length > 0) throw new Error(`${file} must hold this exactly once: ${original}`);
  const contents = before + replacement + after;
  return {
    name: 'patch',
    setup: (build) =>
      build.onLoad({ filter: new RegExp(`/${path.basename(file)}$`) }, (loaded) =>
        loaded.path === patched ? { contents, loader: 'ts' } : undefined,
      ),
  };
}

/** Gives the path of one file that runs seeds. It lies in the checkout, where it finds the native modules. */
export async function bundleSimulation(name: string, patch?: Patch): Promise<string> {
  const outfile = path.join(root, '.cache', 'simulation', `${name}.mjs`);
  await build({
    ...{ outfile, bundle: true, platform: 'node', target: 'node20', format: 'esm', logLevel: 'warning' },
    entryPoints: [path.join(root, 'test/simulation/main.ts')],
    external: ['better-sqlite3', 'pg-native'],
    banner: {
      js: "import { createRequire as __require_ } from 'node:module'; const require = __require_(import.meta.url);",
    },
    plugins: [unfrozenQueries, ...(patch ? [patch] : [])].map(patching),
  });
  return outfile;
}
