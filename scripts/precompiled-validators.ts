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
      const names = Object.keys(schemas);
      const code = standaloneCode(ajv, Object.fromEntries(names.map((name) => [name, name])));
      return {
        contents: `${code}\nexport const validators = { ${names.join(', ')} };`,
        resolveDir: path.dirname(file),
      };
    });
  },
};
