import { expect, test } from 'vitest';
import { importProblems } from '../scripts/imports/check.ts';
import { importsOf } from '../scripts/imports/read-imports.ts';

const rules = {
  packages: { app: ['base'], base: [], tool: [] },
  composers: /^packages\/tool\/src\/main\.ts$/,
  layers: { 'packages/app/src': ['api', 'logic', 'store'] },
  bans: [{ library: /^sql$/, files: /^(?!packages\/app\/src\/store)/, reason: 'only the store may' }],
};

/** Files are named `PACKAGE/PATH`. */
const problemsIn = (files: Record<string, string>) =>
  importProblems(
    Object.entries(files).flatMap(([name, text]) => importsOf(`packages/${name.replace('/', '/src/')}`, text)),
    rules,
  );

test('imports that point down pass, and a test may import upwards inside its package', () => {
  expect(
    problemsIn({
      'app/main.ts': "import { a } from './api/a.ts';",
      'app/api/a.ts': "import { s } from '../store/s.ts';\nimport { b } from '@trueup/base/b';",
      'app/store/s.ts': "import { sql } from 'sql';",
      'app/store/s.test.ts': "import { a } from '../api/a.ts';",
      'tool/main.ts': "import type { A } from '@trueup/app/api/a';\nawait import('@trueup/app/main');",
    }),
  ).toEqual([]);
});

test.for([
  ['base must not import app', { 'base/b.ts': "import type { A } from '@trueup/app/api/a';" }],
  ['base must not import app', { 'base/b.test.ts': "import { a } from '../../app/src/api/a.ts';" }],
  ['load it lazily', { 'tool/main.ts': "import '@trueup/app/main';" }],
  ['store is below logic', { 'app/store/deep/s.ts': "import type {\n  L,\n} from '../../logic/l.ts';" }],
  ['store is below api', { 'app/store/s.ts': "export { a } from '../api/a.ts';" }],
  ['packages/app/src/extra has no place', { 'app/api/a.ts': "import { e } from '../extra/e.ts';" }],
  ['only the store may', { 'app/api/a.ts': "import { sql } from 'sql';" }],
  [
    'has a cycle: a.ts -> b.ts -> a.ts',
    { 'base/a.ts': "import { b } from './b.ts';", 'base/b.ts': "import type { A } from './a.ts';" },
  ],
  [
    'has a cycle: x -> y -> x',
    { 'base/x/one.ts': "import { a } from '../y/a.ts';", 'base/y/b.ts': "import { two } from '../x/two.ts';" },
  ],
  [
    'has a cycle: main.ts -> x -> main.ts',
    { 'base/main.ts': "import { a } from './x/a.ts';", 'base/x/b.ts': "import { main } from '../main.ts';" },
  ],
] as const)('finds: %s', ([problem, files]) => {
  expect(problemsIn(files)).toEqual([expect.stringContaining(problem)]);
});
