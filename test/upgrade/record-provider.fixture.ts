import { createRequire } from 'node:module';
import path from 'node:path';
import { buildSync } from 'esbuild';
import type { Build } from '../support/trueup-command.ts';

/** Records are files under `records/`. Each change is counted in the provider's state, and the count is logged. */
const sourceFor = (folder: string) => `
import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { serveProvider } from 'trueup/provider';

process.chdir(${JSON.stringify(folder)});
const fileOf = (name) => 'records/' + name;

serveProvider({
  observe: (resources) =>
    resources.map(({ name }) => (existsSync(fileOf(name)) ? { value: readFileSync(fileOf(name), 'utf8') } : null)),
  async *apply(changes, { state }) {
    for (const { name, spec, action } of changes) {
      if (action === 'delete') rmSync(fileOf(name));
      else writeFileSync(fileOf(name), spec.value);
      const count = ((await state.read('changes')) ?? 0) + 1;
      await state.write('changes', count);
      appendFileSync('logs/record', count + '\\n');
      yield { message: 'Stored.' };
    }
  },
});
`;

/** Where `trueup/provider` leads for a user who has installed this build. */
export const providerHelperOf = (build: Build): string =>
  createRequire(path.join(build.folder, 'package.json')).resolve('trueup/provider');

/** A custom provider, bundled with the helper of one build. An agent starts it in its root, which is the default folder. */
export function recordProvider(build: Build, folder = '.'): string {
  const { outputFiles } = buildSync({
    stdin: { contents: sourceFor(folder) },
    alias: { 'trueup/provider': providerHelperOf(build) },
    bundle: true,
    platform: 'node',
    write: false,
    banner: { js: '#!/usr/bin/env node' },
  });
  return outputFiles[0].text;
}
