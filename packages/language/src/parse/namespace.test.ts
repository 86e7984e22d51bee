import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { errorsOf, siteOf, warningsOf } from '../check/site.fixture.ts';
import { editorSchema } from '../schema/editor-schema.ts';

test('files that name the namespace must agree', () => {
  expect(siteOf({ 'a.yaml': 'namespace: 007', 'b.yaml': 'namespace: "007"' }).namespace?.name).toBe('007');
  expect(errorsOf({ 'a.yaml': 'namespace: prod', 'b.yaml': 'namespace: test' })).toEqual([
    expect.stringMatching(/^b\.yaml:1:1.*"namespace" is defined twice, here and at a\.yaml:1:1/),
  ]);
});

test.each(['a b', '""', '[prod]', '"{{ data.name }}"'])('%s is no name for a namespace', (name) => {
  expect(errorsOf(`namespace: ${name}`)).toEqual([expect.stringMatching(/^site\.yaml:1:.*letters, digits/)]);
});

test('a key with no value is said to guard nothing', () => {
  expect(warningsOf('namespace:')).toEqual([expect.stringContaining('refuses no namespace')]);
});

test('editors know the key', () => {
  const fits = new Ajv({ strict: false }).compile(editorSchema());
  expect([fits({ namespace: 'prod' }), fits({ namespace: 'a b' })]).toEqual([true, false]);
});
