import { execFileSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { errorsOf } from '../check/site.fixture.ts';
import { loaded, requestFor } from '../compile/compiler.fixture.ts';

const params = {
  x: 'string',
  list: 'list',
  map: 'map',
  count: 'integer',
  chosen: { choices: ['a', 'b'] },
  fitted: { pattern: '[a-z]+' },
};
const modules = {
  plain: { params: ['arg'], resources: [{ type: 'exec', name: 'm', command: 'echo {{ params.arg }}' }] },
  quoting: { params: ['arg'], resources: [{ type: 'exec', name: 'm', command: 'echo {{ params.arg | quote }}' }] },
  strict: {
    params: { arg: { pattern: '\\w+' } },
    resources: [{ type: 'exec', name: 'm', command: 'echo {{ params.arg }}' }],
  },
  outer: { params: ['a'], resources: [{ type: 'module', name: 'i', use: 'plain', params: { arg: '{{ params.a }}' } }] },
};
const siteWith = (steps, vars = {}) => ({
  'site.yaml': JSON.stringify({ data: { bin: '/opt', tool: 'sh' }, modules, tasks: { t: { params, vars, steps } } }),
  'templates/uses.j2': '{% include "inner.j2" %}',
  'templates/inner.j2': '{{ params.x }}',
  'templates/fixed.j2': '{{ params.fitted }}',
});
const exec = (command, more = {}) => ({ type: 'exec', name: 'e', command, ...more });
const faults = (steps, vars?) => errorsOf(siteWith([steps].flat(), vars)).join('\n');
const refusal = /The parameter "(x|list|map)" of the task "t" takes any text, and reaches .* "choices" or a "pattern"/;

const safeScripts = [
  'echo {{ params.x | quote }}',
  'echo --name={{ params.x | trim | quote }} "$(echo a)" \'b\' 2>/dev/null | cat',
  '{{ "echo " ~ (params.x | quote) }}',
  'echo {{ params.list | map("quote") | join(" ") }}',
  'echo{% for each in params.list %} {{ each | quote }}{% endfor %}',
  '{% set word = params.x | quote %}echo {% if params.x == "a" %}-n{% else %}{{ word }}{% endif %}',
  "# it's a note\nif true; then echo {{ params.x | quote }} | sed s/a/b/; fi",
  'sh -c \'echo "$1"\' name {{ params.x | quote }}',
  'echo {{ params.x | length }} {{ params.x | int }} {{ "yes" if params.x == "a" else "no" }}',
  'echo {{ params.count }} {{ params.chosen }} {{ params.fitted }}',
  '{{ "echo " + params.x | quote }}',
  'A={{ params.x | quote }}; B="$A"; echo "$B"',
  'export C={{ params.x | quote }}; D={{ params.x | quote }} printenv C D',
  'for each in {{ params.list | map("quote") | join(" ") }}; do echo "$each"; done',
  'say() { echo "$1"; }; say {{ params.x | quote }}',
  'echo {{ params.x | quote }} | while read -r line; do echo "$line"; done',
  'echo "$(date "+%F")" $(date \'+%H %M\') {{ params.x | quote }}',
];

describe('free text in a command', () => {
  test.each(
    [
      ...safeScripts,
      '{{ data.bin }}/app {{ params.x | quote }}',
      'python3 /opt/tool.py {{ params.x | quote }}',
      [['echo', '{{ params.x }}']],
      [['sh', '-c', 'echo "$1"', 'name', '{{ params.x }}']],
      [['{{ params.chosen }}', '{{ params.count }}']],
      '{{ ["ls", "--"] + params.list }}',
    ].map((each) => [each].flat()),
  )('may be %j', (command) => expect(faults(exec(command))).toBe(''));

  test.each(
    [
      'echo {{ params.x }}',
      'echo {{ params["x"] | upper }}',
      'echo {{ params }}',
      'echo {{ params[data.tool] }}',
      'echo {{ params.get("x") }}',
      'echo {{ params.map.key }}',
      'echo {{ params.list | join(" ") }}',
      'echo {{ params.list | map("quote") }}',
      'echo {{ params.list | map("quote") | join("\'") }}',
      'echo {{ [params.x | quote] }}',
      'echo {{ "a" ~ params.x }}',
      'echo {{ "%s" % params.x }}',
      'echo {{ "a" | replace("a", params.x) }}',
      'echo {{ "a" | int(params.x) }}',
      'echo {{ data.bin | default(params.x) }}',
      'echo {{ data.bin or params.x }}',
      'echo {{ data.bin | default(boolean=true, default_value=params.x) }}',
      'echo {{ params.x | quote }} `true` | sh',
      'echo {{ params.x | quote }} > /tmp/a; sh /tmp/a',
      'echo {{ params.x | quote }} | cat >> /etc/cron.d/a',
      [['python3', '-c{{ data.bin }}/', '{{ params.x }}']],
      'echo {{ dict(a=params.x).a }}',
      'echo {{ params.x | quote | trim("\'") }}',
      'echo {{ (params.x | quote)[1:] }}',
      'echo {{ params.x if params.count > 1 }}',
      '{% set params = params %}echo {{ params.x }}',
      '{% if true %}{% set a = params.x %}{% endif %}echo {{ a }}',
      '{% set a = [] %}{% if a.append(params.x) %}{% endif %}echo {{ a[0] }}',
      '{% macro m() %}{{ params.x }}{% endmacro %}echo {{ m() }}',
      '{% for a in params.list %}echo {{ loop.previtem }}{% endfor %}',
      'echo {% include "uses.j2" %}',
      'echo {% include data.tool %}',
      'echo "{{ params.x | quote }}"',
      "echo '{{ params.x | quote }}'",
      'echo {% if params.count > 1 %}"{% endif %}{{ params.x | quote }}{% if params.count > 1 %}"{% endif %}',
      'echo \\{{ params.x | quote }}',
      'echo ${{ params.x | quote }}',
      'echo `echo {{ params.x | quote }}`',
      '$(echo {{ params.x | quote }})',
      'echo $(( {{ params.x | quote }} ))',
      'true # {{ params.x | quote }}',
      'cat <<EOF\n{{ params.x | quote }}\nEOF',
      '{{ params.x | quote }}',
      '{{ params.x }}',
      '{{ params.list }}',
      'true && A=1 /bin/{{ params.x | quote }}',
      '2>/dev/null {{ params.x | quote }}',
      'if {{ params.x | quote }}; then true; fi',
      'A={{ params.x | quote }}; $A',
      'echo a > {{ params.x | quote }}',
      'eval {{ params.x | quote }}',
      'sh -c {{ params.x | quote }}',
      "'sh' -x -c {{ params.x | quote }}",
      'sudo {{ params.x | quote }}',
      '(echo {{ params.x | quote }}) | sh',
      '{{ data.tool }} -c {{ params.x | quote }}',
      [['{{ params.x }}']],
      [['/bin/bash', '-ec', 'echo {{ params.x }}']],
      [['sh', '-c', 'echo {{ params.x | quote }}']],
      [['sh', '-c', '--', '{{ params.x }}']],
      [['sh', '-c', 'eval "$1"', 'name', '{{ params.x }}']],
      [['sh', '-c', '"$@"', 'name', '{{ params.x }}']],
      [['env', '{{ params.x }}']],
      [['python3', '-c', '{{ params.x }}']],
      '{{ params.list + ["a"] }}',
      'A={{ params.x | quote }}; B=$A; eval "$B"',
      'while true; do $B; B=$A; A={{ params.x | quote }}; done',
      "A={{ params.x | quote }} sh -c '$A'",
      'PATH={{ params.x | quote }} ls',
      'export LD_PRELOAD={{ params.x | quote }}',
      'export {{ params.x | quote }}',
      'for each in {{ params.x | quote }}; do $each; done',
      'run() { "$@"; }; run {{ params.x | quote }}',
      'echo {{ params.x | quote }} | while read line; do $line; done',
      'cd {{ params.x | quote }} && ./install',
      '[[ {{ params.x | quote }} -gt 3 ]]',
      'echo {{ params.x | quote }} | {{ data.tool }}',
      'echo {{ params.x | quote }} | tee -a /etc/crontab',
      'echo a | tee {{ params.x | quote }}',
      '{ echo {{ params.x | quote }}; } > /etc/cron.d/a',
      'echo {{ params.x | quote }} > /tmp/a; sh < /tmp/a',
      'echo {{ params.x | quote }} > /tmp/a; eval "$(cat /tmp/a)"',
    ].map((each) => [each].flat()),
  )('may not be %j', (command) => expect(faults(exec(command))).toMatch(refusal));

  test('what is allowed leaves a real shell nothing to run', async () => {
    const texts = ['$(echo ran$((1+1)))', "'; echo ran$((1+1)); '", '"`echo ran$((1+1))`"', '\necho ran$((1+1)) #\\'];
    const compiler = await loaded(siteWith(safeScripts.map((script) => exec(script))));
    for (const x of texts) {
      const given = { x, list: texts, map: {}, count: 1, chosen: 'a', fitted: 'abc' };
      const [result] = await compiler.compileTask([{ ...requestFor('a'), task: 't', params: given }]);
      const scripts = JSON.parse(result.rendered.body).resources.map(({ spec }) => spec.command);
      const printed = execFileSync('/bin/sh', ['-ec', scripts.join('\n')], { encoding: 'utf8' });
      expect(printed).toContain('ran$((1+1))');
      expect(printed).not.toContain('ran2');
    }
  });

  test('the error names the place and the cures', () => {
    const site =
      'tasks:\n  t:\n    params: [who]\n    steps:\n      - type: exec\n        name: hi\n        command: "echo {{ params.who }}"\n';
    expect(errorsOf(site)).toEqual([
      expect.stringMatching(/^site.yaml:7.*"who".*"command" of exec:hi.*\| quote.*"env".*list of arguments.*"pattern"/),
    ]);
  });
});

test('free text is followed through vars, for_each and modules', () => {
  const instance = (use, given) => ({ type: 'module', name: 'i', use, params: given });
  expect(faults(exec('echo {{ b.c[0] }}'), { a: '{{ params.x }}', b: { c: ['{{ a }}'] } })).toMatch(refusal);
  expect(faults(exec('echo {{ b.d }}'), { b: { c: '{{ params.x }}', d: 'fixed' } })).toBe('');
  expect(faults(exec('echo {{ a }}'), { a: '{{ params.x | quote }}' })).toBe('');
  expect(faults(exec('echo "{{ a }}"'), { a: '{{ params.x | quote }}' })).toMatch(refusal);
  expect(faults(exec('echo {{ a }}', { vars: { a: '{{ params.x }}' } }))).toMatch(refusal);
  expect(faults(exec('echo {{ item }}', { for_each: '{{ params.list }}' }))).toMatch(refusal);
  expect(faults(exec('echo {{ item.key }}', { for_each: '{{ params.map }}' }))).toMatch(refusal);
  expect(faults(exec('echo {{ item }}', { for_each: ['a', '{{ params.x }}'] }))).toMatch(refusal);
  expect(faults(exec('echo {{ item | quote }}', { name: 'e {{ item }}', for_each: '{{ params.list }}' }))).toBe('');
  expect(faults(instance('plain', { arg: '{{ params.x }}' }))).toMatch(refusal);
  expect(faults(instance('outer', { a: '{{ params.x }}' }))).toMatch(refusal);
  expect(faults(instance('plain', { arg: '{{ params.x | quote }}' }))).toBe('');
  expect(faults(instance('quoting', { arg: '{{ params.x }}' }))).toBe('');
  expect(faults(instance('strict', { arg: '{{ params.x }}' }))).toBe('');
});

test("a module's limits hold for a list of which one item is not known yet", async () => {
  const siteFor = (arg) => ({
    'site.yaml': JSON.stringify({
      modules: { first: { params: { arg }, resources: [exec('echo {{ params.arg[0] }}')] } },
      tasks: {
        t: {
          params: ['x'],
          steps: [
            { type: 'module', name: 'i', use: 'first', params: { arg: ['{{ params.x }}', '{{ store.unset }}'] } },
          ],
        },
      },
    }),
  });
  expect(errorsOf(siteFor({ choices: [['a', 'b']] })).join()).toMatch(refusal);
  const compiler = await loaded(siteFor({ type: 'list', pattern: '[a-z]+' }));
  expect(await compiler.compileTask([{ ...requestFor('a'), task: 't', params: { x: '; id' } }])).toEqual([
    { error: expect.stringContaining('unset') },
  ]);
});

test.each(
  [
    exec('true', { unless: 'test {{ params.x }}' }),
    exec('true', { only_if: 'test {{ params.x }}' }),
    exec('true', { user: '{{ params.x }}' }),
    exec('true', { cwd: '/srv/{{ params.x }}' }),
    exec('true', { env: '{{ params.map }}' }),
    exec('true', { env: { PATH: '{{ params.x }}' } }),
    exec('true', { env: { LD_PRELOAD: '{{ params.x }}' } }),
    exec('$A', { env: { A: '{{ params.x }}' } }),
    exec('echo "$($A)"', { env: { A: '{{ params.x }}' } }),
    exec('sh <<EOF\n$A\nEOF', { env: { A: '{{ params.x }}' } }),
    exec(['timeout', '5', 'sh', '-c', '$A'], { env: { A: '{{ params.x }}' } }),
    exec(['bash', '-o', 'pipefail', '-c', '$A'], { env: { A: '{{ params.x }}' } }),
    exec('sh -c "echo ${A}"', { env: { A: '{{ params.x }}' } }),
    exec(['echo', '{{ params.x }}'], { remember: 'key' }),
    exec(['echo', '{{ secret(params.x) }}']),
    exec('true', { when: 'secret(params.x) > "m"' }),
    { type: 'check', name: 'c', command: 'test {{ params.x }}' },
    { type: 'cron', name: 'c', schedule: '@daily', command: 'echo {{ params.x }}' },
    { type: 'service', name: 's', unit: '[Service]\nExecStart=/bin/echo {{ params.x | quote }}' },
    { type: 'service', name: '{{ params.x }}', state: 'running' },
    { type: 'package', name: '{{ params.x }}' },
    { type: 'file', name: '/srv/{{ params.x }}' },
    { type: 'file', name: '/srv/a', template: '{{ params.x }}' },
    { type: 'file', name: '/srv/a', validate: 'test %s {{ params.x | quote }}' },
    { type: 'file', name: '/srv/a', content: '{{ params.x }}', mode: 755 },
    { type: 'file', name: '/etc/cron.d/a', template: 'uses.j2' },
    { type: 'line', name: 'l', path: '/root/.ssh/authorized_keys', line: '{{ params.x }}' },
    [[{ type: 'file', name: '/srv/a', content: '{{ params.x }}' }, exec('sh /srv/a')]],
    [[exec('sh /srv/a'), { type: 'file', name: '/srv/a', content: '{{ params.x }}' }]],
    [[exec('echo {{ params.x | quote }} > /srv/a'), exec('sh /srv/a')]],
    [[exec('echo {{ params.x | quote }} > /srv/a'), exec('awk -f /srv/a')]],
    exec('echo $((A + 1))', { env: { A: '{{ params.x }}' } }),
    exec('echo "$(eval "$A")"', { env: { A: '{{ params.x }}' } }),
    { type: 'file', name: '/srv/a', content: '{% include params.x %}' },
  ].map((each) => [each].flat()),
)('free text is refused in %j', (steps) => expect(faults(steps)).toMatch(refusal));

test.each(
  [
    exec('cat <<EOF\nfixed\nEOF', { env: { A: '{{ params.x }}' } }),
    exec('echo "$(basename $A)" >> /var/log/a 2>&1', { env: { A: '{{ params.x }}' } }),
    exec('echo "$A" | cat', { env: { A: '{{ params.x }}', PATH: '/bin' } }),
    exec('true', { name: 'for {{ params.x }}', when: 'params.x != "a"' }),
    exec(['echo', '{{ secret(params.chosen) }}']),
    { type: 'file', name: '/srv/{{ params.fitted }}', content: '{{ params.x }}', mode: '0644' },
    { type: 'file', name: '/etc/motd', template: 'uses.j2' },
    { type: 'file', name: '/etc/cron.d/a', template: 'fixed.j2' },
    [[{ type: 'file', name: '/srv/a', content: '{{ params.x }}' }, exec('cat /srv/a')]],
    [[exec('echo {{ params.x | quote }} >> /var/log/a'), exec('sed -n 1p /var/log/a')]],
    [[exec('echo {{ params.x | quote }} >> {{ data.bin }}'), exec('{{ data.tool }} a')]],
    exec('echo "$(basename "$A")"', { env: { A: '{{ params.x }}' } }),
    { type: 'file', name: '/srv/a', content: '{% include params.chosen %}{{ params.x }}' },
  ].map((each) => [each].flat()),
)('free text is allowed in %j', (steps) => expect(faults(steps)).toBe(''));

test('vars that double again and again are refused, not followed for ever', () => {
  const doubling = Array.from({ length: 80 }, (_, index) => [`v${index + 1}`, `{{ v${index} }}{{ v${index} }}`]);
  const lists = Array.from({ length: 80 }, (_, index) => [`l${index + 1}`, [`{{ l${index} }}`, `{{ l${index} }}`]]);
  const vars = { v0: '{{ params.x | quote }}', l0: '{{ params.x }}', ...Object.fromEntries([...doubling, ...lists]) };
  expect(faults(exec('echo {{ v80 }}'), vars)).toMatch(refusal);
  expect(faults([{ type: 'file', name: '/a', content: '{{ params.x }}' }, exec('{{ l80 }}')], vars)).toMatch(refusal);
});
