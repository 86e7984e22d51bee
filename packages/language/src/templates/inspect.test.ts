import { expect, test } from 'vitest';
import { inspect } from './inspect.ts';
import { parseTemplate } from './syntax/parse-template.ts';

test('finds what a template reads, defines and includes', () => {
  const source = `{% for h in fleet('web') %}{{ h.name }} {{ data.app[key].port }}{% endfor %}
{{ store.token | default(secret('fallback')) }}{% include 'a.j2' ignore missing %}`;
  expect(inspect(source, 'template')).toEqual({
    problems: [],
    reads: [
      { name: 'data', path: ['app'], line: 1, guarded: false },
      { name: 'key', path: [], line: 1, guarded: false },
      { name: 'store', path: ['token'], line: 2, guarded: true },
    ],
    binds: ['h', 'loop'],
    includes: [{ name: 'a.j2', line: 2, optional: true }],
    lookUps: [
      { kind: 'fleet', argument: 'web', line: 1 },
      { kind: 'secret', argument: 'fallback', line: 2 },
    ],
    template: parseTemplate(source),
  });
});

test.each([
  ['\n{{ a | to_jsno }}', 2, 'There is no filter "to_jsno". Did you mean "to_json"?'],
  ['{{ a is defind }}', 1, 'Did you mean "defined"?'],
  ['a\n{{ b', 2, 'never closed'],
  ['\n\necho ${#list[@]}', 3, 'starts a comment that is never closed'],
  ['docker ps --format {{.Names}}', 1, 'Expected a value, but found ".". If it is for another tool, use !raw'],
  ['{{ a | password_hash }}', 1, 'make the value once'],
  ['{{ a | json_query }}', 1, 'docs/templates.md lists'],
  ['{% for a in b %}\n{% endif %}', 2, 'Expected {% endfor %}.'],
  ['{% frobnicate %}', 1, 'no {% frobnicate %} statement'],
  ['\n{% else %}', 2, 'else'],
  ['{{ a.nope() }}', 1, 'no method "nope"'],
])('%j is a problem on line %i', (source, line, message) => {
  expect(inspect(source, 'template').problems).toEqual([{ line, message: expect.stringContaining(message) }]);
});

test('an expression has no braces, and nothing may follow it', () => {
  expect(inspect('facts.os.family == "debian"', 'expression').reads).toMatchObject([{ path: ['os', 'family'] }]);
  expect(inspect('a }} {{ b', 'expression').problems).toHaveLength(1);
});
