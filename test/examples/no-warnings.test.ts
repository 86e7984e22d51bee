import { readdirSync, readFileSync } from 'node:fs';
import { readSite } from '@trueup/cli/sites/read-site';
import { warningsOf, webTier } from '@trueup/language/check/site.fixture';
import { validateSite } from '@trueup/language/check/validate-site';
import { formatSiteProblem, sourceFiles } from '@trueup/language/site/site-files';
import { expect, test } from 'vitest';

test("the examples and the manual's sites get no warning about a fact or a version", async () => {
  const root = new URL('../../', import.meta.url).pathname;
  const inFolder = (folder: string) => readdirSync(root + folder).map((name) => `${root}${folder}/${name}`);
  const pages = [`${root}README.md`, ...inFolder('docs').filter((name) => name.endsWith('.md'))];
  const snippets = pages.flatMap((page) => [...readFileSync(page, 'utf8').matchAll(/```yaml\n(.*?)```/gs)]);
  const found = [webTier, ...snippets.map(([, text]) => text)].flatMap((text) => warningsOf(text));
  for (const name of ['cluster', 'demo', 'emergency-patch', 'web-tier']) {
    const result = validateSite(sourceFiles(await readSite(`${root}examples/${name}`)));
    expect(result).toHaveProperty('site');
    found.push(...result.warnings.map(formatSiteProblem));
  }
  expect(found.filter((each) => /on every host|never|ordered|no version/.test(each))).toEqual([]);
});
