import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { errorsOf, webTier, withResources } from '../check/site.fixture.ts';
import { roleOf } from '../site/site-files.ts';
import { editorSchema } from './editor-schema.ts';

const validate = new Ajv({ strictTypes: false }).compile(JSON.parse(JSON.stringify(editorSchema())));
const fits = (text: string) => validate(parse(text, { merge: true, logLevel: 'error' }));

const examples = path.join(import.meta.dirname, '../../../../examples');
const notSites = /^(ci|prometheus)\/|\/(files|templates)\//;
const exampleFiles = readdirSync(examples, { recursive: true, encoding: 'utf8' }).filter(
  (file) => /\.ya?ml$/.test(file) && !notSites.test(file) && roleOf(file) === 'declarations',
);

test('the example sites fit', () => {
  expect(exampleFiles).not.toEqual([]);
  expect(exampleFiles.filter((file) => !fits(readFileSync(path.join(examples, file), 'utf8')))).toEqual([]);
});

test.each([
  webTier,
  '',
  'x-shared: &a { b: 1 }\ndata: { c: *a }\ngroups:\n  empty:\n',
  'rollout: { batch: 2, windows: { days: sat, from: "22:00", to: "02:00" } }',
  'modules: { m: { params: [a] }, n: { params: { a: 1, b: , c: { choices: [1] } } } }',
  withResources('{ type: file, name: /a, mode: "0o644", owner: 0, content: 1.10, when: true, sensitive: yes }'),
  withResources('{ type: user, name: a, uid: "1000", groups: wheel, system: "{{ 1 == 1 }}" }'),
  withResources('{ type: exec, name: a, command: [sleep, 1], env: { A: 1, B: "{{ 2 }}" } }'),
])('%#: what the reader takes fits', (text) => {
  expect(errorsOf(text)).toEqual([]);
  expect(fits(text)).toBe(true);
});

test.each([
  'polices: {}',
  'policies: { a: { resources: [] } }',
  'policies: { a: { target: [] } }',
  'policies: { a: { target: { none: [b] } } }',
  'groups: { a: { label: {} } }',
  'rollout: { on_failure: retry }',
  'outputs: { a: { value: 1, wait: b } }',
  withResources('{ type: file }'),
  withResources('{ type: file, name: a }'),
  withResources('{ type: file, name: /a, ownr: root }'),
  withResources('{ type: file, name: /a, mode: rwx }'),
  withResources('{ type: service, name: a, enabled: maybe }'),
  withResources('{ type: exec, name: a }'),
  withResources('{ type: module, name: a }'),
])('%j is marked, as the reader refuses it', (text) => {
  expect(errorsOf(text)).not.toEqual([]);
  expect(fits(text)).toBe(false);
});
