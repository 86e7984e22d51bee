import { existsSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { referencePages } from '../../scripts/reference/pages.ts';

const pages = readdirSync('docs')
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);
const linksIn = (page) =>
  [
    ...readFileSync(page, 'utf8')
      .replace(/```.*?```|`.*?`/gs, '')
      .matchAll(/\]\((?!\w+:)([^)#]+)[^)]*\)/g),
  ].map(([, target]) => path.join(path.dirname(page), target));

test.each(Object.entries(referencePages))('%s is what "npm run docs" makes', (file, make) => {
  expect(readFileSync(file, 'utf8')).toBe(make());
});

test('every link leads somewhere, and the README leads to every page', () => {
  expect(['README.md', ...pages].flatMap(linksIn).filter((target) => !existsSync(target))).toEqual([]);
  expect(pages.filter((page) => !linksIn('README.md').includes(page))).toEqual([]);
});
