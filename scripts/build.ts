// Bundles the commands into dist/. The agent is one file; the rest is split, so that a command loads only its own code.
import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { editorSchema } from '@trueup/language/schema/editor-schema';
import { type BuildOptions, build } from 'esbuild';
import { libraryLicences } from '../packaging/licences.ts';
import { buildDashboard } from './build-dashboard.ts';
import { precompiledValidators } from './precompiled-validators.ts';
import { warmCodeCache } from './warm-code-cache.ts';

const forNode: BuildOptions = { bundle: true, platform: 'node', target: 'node20', logLevel: 'warning' };

/** What users import as `trueup/provider`. */
const providerHelper = 'packages/agent/src/providers/custom/serve-provider.ts';

const bundles: BuildOptions[] = [
  {
    ...forNode,
    entryPoints: {
      trueup: 'packages/cli/src/main.ts',
      'compile-worker': 'packages/server/src/compiler/compile-worker.ts',
      'compile-thread': 'packages/server/src/compiler/compile-thread.ts',
    },
    outdir: 'dist',
    format: 'esm',
    splitting: true,
    external: ['better-sqlite3', 'pg-native'],
    banner: {
      js: "import { createRequire as __require_ } from 'node:module'; const require = __require_(import.meta.url);",
    },
  },
  {
    ...forNode,
    entryPoints: { local: 'packages/cli/src/local-main.ts', 'code-cache': 'packages/cli/src/code-cache.ts' },
    outdir: 'dist',
    outExtension: { '.js': '.cjs' },
    format: 'cjs',
    minifyWhitespace: true,
    lineLimit: 160,
    supported: { 'dynamic-import': false },
    define: { 'import.meta.url': 'importMetaUrl' },
    banner: { js: "'use strict'; const importMetaUrl = require('node:url').pathToFileURL(__filename).href;" },
  },
  {
    ...forNode,
    entryPoints: { 'trueup-agent': 'packages/agent/src/main.ts' },
    outdir: 'dist',
    outExtension: { '.js': '.cjs' },
    format: 'cjs',
    external: ['bufferutil', 'utf-8-validate'],
    plugins: [precompiledValidators],
  },
  { ...forNode, entryPoints: { 'serve-provider': providerHelper }, outdir: 'dist/provider', format: 'esm' },
  {
    ...forNode,
    entryPoints: { 'api-record': 'examples/custom-provider/src/api-record.ts' },
    outdir: 'examples/custom-provider/files',
    outExtension: { '.js': '.cjs' },
    format: 'cjs',
  },
];

rmSync('dist', { recursive: true, force: true });
await Promise.all(bundles.map((bundle) => build(bundle)));
warmCodeCache();

await buildDashboard('dist/dashboard');
writeFileSync('dist/LICENSES', libraryLicences(readdirSync('packages').map((name) => `packages/${name}`)));
writeFileSync('dist/site.schema.json', JSON.stringify(editorSchema()));

const declarations = '--ignoreConfig --declaration --emitDeclarationOnly --noCheck --outDir dist/provider'.split(' ');
execFileSync('node_modules/.bin/tsc', [...declarations, '--types', 'node', providerHelper], { stdio: 'inherit' });
