import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const page = readFileSync('docs/architecture.md', 'utf8');

test('every file that the architecture page names exists', () => {
  const named = [...page.matchAll(/`(shared|language|server|agent|cli)\/([\w/-]+\.ts)`/g)];

  expect(named.length).toBeGreaterThan(30);
  expect(named.map(([, name, file]) => `packages/${name}/src/${file}`).filter((file) => !existsSync(file))).toEqual([]);
});

test.for(['language', 'server', 'agent'])('the architecture page has every folder of the %s', (name) => {
  const folders = readdirSync(`packages/${name}/src`, { withFileTypes: true }).filter((entry) => entry.isDirectory());

  expect(folders.map((folder) => folder.name).filter((folder) => !page.includes(`\`${folder}\``))).toEqual([]);
});
