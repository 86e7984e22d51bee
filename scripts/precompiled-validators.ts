import path from 'node:path';
import { schemas } from '@trueup/shared/protocol/validators';
import { Ajv } from 'ajv';
import standaloneCode from 'ajv/dist/standalone/index.js';
import type { Plugin } from 'esbuild';

/** Swaps the module that compiles the agent's validators at start-up for their compiled code. */
export const precompiledValidators: Plugin = {
  name: 'precompiled-validators',
  setup(build) {
    build.onLoad({ filter: /shared\/src\/protocol\/validators\.ts$/ }, ({ path: file }) => {
      const ajv = new Ajv({ strict: false, schemas, code: { source: true, esm: true } });
      // A message's name may have a hyphen, which an export's may not.
      const exported = Object.keys(schemas).map((name) => [name.replaceAll('-', '_'), name]);
      const code = standaloneCode(ajv, Object.fromEntries(exported));
      const entries = exported.map(([identifier, name]) => `'${name}': ${identifier}`);
      return {
        contents: `${code}\nexport const validators = { ${entries.join(', ')} };`,
        resolveDir: path.dirname(file),
      };
    });
  },
};
