// A resource type is its schema, its provider and its contract cases. Nothing else may know it.
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { builtInProviders } from '@trueup/agent/providers/built-in';
import { builtInTypes } from '@trueup/shared/resources/built-in';
import { unusualTypes } from '@trueup/shared/resources/traits';
import { describe, expect, test } from 'vitest';

const root = path.join(import.meta.dirname, '../..');
const types = [...builtInTypes.values()];

function sourcesIn(...folders: string[]): { file: string; text: string }[] {
  return folders
    .flatMap((folder) => readdirSync(path.join(root, folder), { recursive: true }).map((name) => `${folder}/${name}`))
    .filter((file) => /\.tsx?$/.test(file))
    .map((file) => ({ file, text: readFileSync(path.join(root, file), 'utf8') }));
}

describe('every built-in type', () => {
  test('has one provider, of its kind', () => {
    const listed = (all: { type: string; kind: string }[]) => all.map(({ type, kind }) => `${type} ${kind}`).sort();
    expect(listed(builtInProviders)).toEqual(listed(types));
  });

  // Cases for the guest can't be loaded without one, so they are found in the source. A check has nothing to converge.
  // A reboot is the engine's to make, and would end the suite, so it has its cases in engine/reboots.test.ts.
  test('has contract cases', () => {
    const suites = sourcesIn('test/contract', 'test/guest', 'packages/agent/src/providers').filter(
      ({ file, text }) => /^test\/|\.test\.ts$/.test(file) && /testContract\(|: ContractCase\b/.test(text),
    );
    const hasCases = (type: string) => suites.some(({ text }) => text.includes(`type: '${type}',`));
    const converging = types.filter(({ type, kind }) => kind !== 'check' && type !== 'reboot');
    expect(converging.map(({ type }) => type).filter((type) => !hasCases(type))).toEqual([]);
  });

  test.each(types)('names only fields that it has: $type', ({ fields, sourceField, tree, text, remembers }) => {
    const named = [sourceField ?? [], ...[tree, text, remembers].map((group) => Object.values(group ?? {}))].flat();
    expect(Object.keys(fields.properties)).toEqual(expect.arrayContaining(named));
  });

  test('is all that the table of traits lists', () => {
    expect([...builtInTypes.keys()]).toEqual(expect.arrayContaining([...unusualTypes.keys()]));
  });
});

describe('no type is known', () => {
  const anyOf = (words: string[]) => `(?:${[...new Set(words)].join('|')})`;
  const names = [...builtInTypes.keys()];
  /** These are also words for other things, such as a group of hosts or a schedule's key. They count only on a line that speaks of a type. */
  const everyday = ['file', 'directory', 'symlink', 'line', 'block', 'check', 'user', 'group', 'package', 'cron'];
  /** Any type that has one of these means the same by it. */
  const commonFields = ['state', 'path'];
  const field = anyOf(
    types.flatMap(({ fields }) => Object.keys(fields.properties)).filter((name) => !commonFields.includes(name)),
  );
  const nearType = new RegExp(`^(?=.*(?:\\btypes?|Types|traitsOf)\\b).*(?<!kind: |kind === )'${anyOf(names)}'`);
  const destructured = `\\{(?: |[^{}]*, )${field}\\b[^{}]*\\}`;
  const leaks = [
    new RegExp(`'${anyOf(names.filter((name) => !everyday.includes(name)))}'`),
    nearType,
    new RegExp(`['\`]${anyOf(names)}:[^ ]`),
    new RegExp(`\\b(?:spec|fields)\\??\\.${field}\\b(?!\\()|'${field}' in (?:\\w+\\.)*spec\\b`),
    new RegExp(`\\b(?:spec|fields)\\['${field}'\\]`),
    new RegExp(`\\bspec: ${destructured}|${destructured}(?:: JsonObject| = [\\w.]*\\b(?:spec|fields);)`),
    new RegExp(`\\[(?:'${anyOf(commonFields)}', )+'${field}'`),
    /from '@trueup\/shared\/resources\/(?!(?:built-in|resource-type|traits|fields)')/,
    /from '[./]+\/providers\/(?!(?:provider|built-in)\.ts|common\/|contract\/|custom\/)/,
  ];
  function leaksIn(text: string) {
    // The entries of a tar file have types too.
    const patterns = leaks.filter((leak) => leak !== nearType || !text.includes("from 'tar-stream'"));
    return text
      .split('\n')
      .filter((line) => !/^\s*(\/\/|\/?\*)/.test(line) && patterns.some((leak) => leak.test(line)));
  }

  test.each(['agent', 'language', 'server', 'cli', 'dashboard', 'shared'])('in %s', (name) => {
    const exempt = /\.(test|fixture)\.tsx?$|\/(agent\/src\/(providers|host)|shared\/src\/resources)\//;
    const sources = sourcesIn(`packages/${name}/src`).filter(({ file }) => !exempt.test(file));
    expect(sources.length).toBeGreaterThan(10);
    expect(sources.flatMap(({ file, text }) => leaksIn(text).map((line) => `${file}: ${line.trim()}`))).toEqual([]);
  });

  test.each([
    "if (resource.type === 'line') return;",
    "const local = ['exec', other].includes(name);",
    "builtInTypes.get('file')",
    "id.startsWith('package:')",
    'if (step.resource.spec.purge) return;',
    "const isWhole = 'content' in spec;",
    "const fields = ['path', 'user', 'home'].map(read);",
    "if (spec['purge']) return;",
    'resources.flatMap(({ id, spec: { remember } }) => remember)',
    'const { path, user } = resource.spec;',
    'function keyOf({ remember }: JsonObject) {',
    "import { lineHazards } from '@trueup/shared/resources/line-hazards';",
    "import { cronPath } from '../../providers/files/cron.ts';",
  ])('and this would be found: %s', (line) => expect(leaksIn(line)).toEqual([line]));
});
