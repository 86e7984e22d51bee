import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { buildSync } from 'esbuild';
import { temporaryFolder } from '../../../../../test/support/temporary-folder.ts';
import { drive } from '../contract/drive.ts';
import { standaloneContext } from '../contract/standalone-context.ts';
import { customProviderFactory } from './custom-provider.ts';

/** A provider in sh: `body` runs for each resource, with $id, $line and $call set. It logs its calls in the root. */
export const shellProvider = (body: string, before = '') => `#!/bin/sh
field() { value=\${2#*\\"$1\\":\\"}; value=\${value%%\\"*}; }
read -r header; field call "$header"; call=$value; field state_dir "$header"; state=$value
echo "$call" >> calls
echo '{"protocols":[1]}'
${before}
while read -r line; do
  field id "$line"; id=$value
  missing() { echo "{\\"id\\":\\"$id\\",\\"current\\":null}"; }
  ${body}
done
`;

/** A program that imports the helper, bundled as a user would. */
export function helperProvider(handlers: string) {
  const contents = `import { RetryAfter, serveProvider } from './serve-provider.ts'; serveProvider(${handlers});`;
  const { outputFiles } = buildSync({
    stdin: { contents, resolveDir: import.meta.dirname },
    bundle: true,
    platform: 'node',
    write: false,
    banner: { js: '#!/usr/bin/env node' },
  });
  return outputFiles[0].text;
}

/** One agent's worth of custom providers, in a folder of its own. */
export function customHost() {
  const root = temporaryFolder();
  const stopping = new AbortController();
  const context = { ...standaloneContext({ root, stateDir: path.join(root, 'state') }), signal: stopping.signal };
  const factory = customProviderFactory();
  const linesOf = (file) =>
    existsSync(path.join(root, file)) ? readFileSync(path.join(root, file), 'utf8').trim().split('\n') : [];

  async function install(source: string, { namespace = 'default', ...declared } = {}) {
    const program = await context.blobs.keep(Buffer.from(source));
    const definition = {
      type: 'thing',
      program,
      protocol: 1,
      batchSize: 100,
      concurrency: 1,
      timeoutMs: 60_000,
      ...declared,
    };
    const provider = factory(definition, namespace);
    const run =
      (mode) =>
      (resources, notified = false) =>
        drive(provider, context, {
          type: definition.type,
          mode,
          notified,
          resources: resources.map((each) => (typeof each === 'string' ? { name: each, spec: {} } : each)),
        });
    return { definition, provider, preview: run('preview'), enforce: run('enforce') };
  }

  return { root, context, install, linesOf, stop: () => stopping.abort() };
}
