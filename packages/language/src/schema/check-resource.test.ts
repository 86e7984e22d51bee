import { builtInTypes } from '@trueup/shared/resources/built-in';
import {
  absolutePath,
  command,
  fields,
  label,
  mode,
  oneOrMore,
  regularExpression,
} from '@trueup/shared/resources/fields';
import Type from 'typebox';
import { expect, test } from 'vitest';
import { siteOf } from '../check/site.fixture.ts';
import { checkResource } from './check-resource.ts';
import { checkParameters } from './parameters.ts';

const sample = {
  type: 'sample',
  version: 1,
  summary: '',
  name: label(),
  fields: Type.Partial(
    fields({
      text: Type.String(),
      flag: Type.Boolean(),
      count: Type.Integer({ minimum: 0, maximum: 99 }),
      state: Type.Enum(['present', 'absent']),
      either: Type.Union([Type.Integer(), Type.Literal('auto')]),
      mode: mode(),
      path: absolutePath(''),
      match: regularExpression(''),
      command: command(''),
      ports: oneOrMore(Type.Integer(), ''),
      env: Type.Record(Type.String(), Type.String()),
      key: fields({ id: Type.String() }),
    }),
  ),
};

test.each([
  ['text', 80, '80'],
  ['text', false, 'false'],
  ['flag', 'Yes', true],
  ['flag', 'off', false],
  ['count', '007', 7],
  ['either', '3', 3],
  ['either', 'auto', 'auto'],
  ['mode', 0, '0000'],
  ['mode', '02755', '2755'],
  ['path', '//a/./b/../c/', '/a/c'],
  ['path', '/../', '/'],
  ['command', true, 'true'],
  ['command', ['sleep', 1], ['sleep', '1']],
  ['ports', '80', [80]],
  ['env', { A: 1 }, { A: '1' }],
  ['key', { id: 1 }, { id: '1' }],
  ['text', null, undefined],
])('%s: %j becomes %j', (field, given, normal) => {
  expect(checkResource(sample, 1, { [field]: given })).toEqual({
    resource: { id: 'sample:1', name: '1', spec: { [field]: normal } },
  });
});

test.each([
  ['text', ['a'], 'needs text for "text", not a list.'],
  ['flag', 1, 'needs true or false for "flag", not 1.'],
  ['count', '1.5', 'needs a whole number from 0 to 99 for "count", not "1.5".'],
  ['count', '', 'needs a whole number from 0 to 99 for "count", not "".'],
  ['state', 'absnet', 'needs "present" or "absent" for "state", not "absnet". Did you mean "absent"?'],
  ['either', 'x', 'needs a whole number or "auto" for "either", not "x".'],
  ['mode', 64, 'needs an octal mode such as 0644 for "mode", not 64.'],
  ['path', 'a/../b', 'needs an absolute path for "path", not "a/../b".'],
  ['match', '(a', 'needs a regular expression for "match", not "(a". The fault: unterminated group.'],
  ['command', [], 'needs a command: text for /bin/sh, or a list of arguments for "command", not an empty list.'],
  ['command', ['a', {}], 'needs text for "command.1", not a map.'],
  ['env', { A: null }, 'needs text for "env.A", not an empty value.'],
  ['key', { id: 'a', ib: 'b' }, 'has no field "key.ib". Did you mean "id"?'],
  ['key', {}, 'needs "key.id".'],
])('%s: %j is refused', (field, given, sentence) => {
  expect(checkResource(sample, 'a', { [field]: given })).toEqual({
    problems: [{ field, message: `sample:a ${sentence}` }],
  });
});

test('a type may make its own id', () => {
  const result = checkResource(builtInTypes.get('dns_record'), 'a.test', { record: 'A', values: '10.0.0.1' });
  expect(result.resource.id).toBe('dns_record:a.test/A');
});

test.each([
  ['user', { password_hash: 'hunter2' }],
  ['dns_record', { record: 'A', values: 'hunter2' }],
  ['dns_record', { record: 'A', values: 'hunter2"\n' }],
  ['user', { groups: 'hunter2', not_in_groups: 'hunter2' }],
  ['file', { state: 'hunter2' }],
])('no problem of a sensitive %s shows a value', (type, given) => {
  const name = type === 'file' ? '/a' : 'a.test';
  expect(JSON.stringify(checkResource(builtInTypes.get(type), name, given).problems)).toContain('hunter2');
  expect(JSON.stringify(checkResource(builtInTypes.get(type), name, given, true).problems)).not.toContain('hunter2');
});

test("a module's parameters get their types and defaults", () => {
  const params = '{ port: integer, tls: { type: boolean, default: no }, log: info, note: { required: false } }';
  const module = siteOf(`modules: { m: { params: ${params} } }`).modules.get('m');
  expect(checkParameters(module, { port: '80', log: null })).toEqual({
    params: { port: 80, tls: false, log: 'info', note: null },
  });
});
