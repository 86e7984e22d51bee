import { describe, expect, test } from 'vitest';
import type { Question } from './scope.ts';
import { place, render, scopeOf, templatesOf } from './template-set.fixture.ts';

const names = {
  data: {
    port: 80,
    on: true,
    nothing: null,
    list: [1, 'a'],
    users: [{ name: 'ann', uid: 1 }, { name: 'bob' }],
    443: 'https',
  },
  key: 'port',
  debug: 'a var',
  namespace: 'prod',
};

describe('text and types', () => {
  test.each([
    ['{{ data.port }}', 80],
    ['{{ data.list }}', [1, 'a']],
    ['{{ data.nothing }}', null],
    ['{{- {"a": {"b": data.on}} -}}', { a: { b: true } }],
    ['{{ data.port }} ', '80 '],
    ['{{ data.port }}\n', '80\n'],
    ['{{ data.on }} {{ data.nothing }}|{{ data.list }}', 'true |[1, "a"]'],
    ['{{ data[key] }}:{{ data[443] }}:{{ data.list.1 }}:{{ data.list[-1] }}', '80:https:a:a'],
    ['{{ debug }} {{ namespace }}', 'a var prod'],
    ['{{ 7 // 2 }} {{ 7 / 2 }} {{ -7 % 3 }} {{ 2 ** 3 * 2 + 1 }} {{ 1 < 2 < 3 }}', '3 3.5 2 17 true'],
    ['{{ "a" ~ 1 + "b" }} {{ "%s:%03d" % ("a", 7) }}', 'a1b a:007'],
    ['{{ "abcdef"[1:-1] }} {{ [1, 2, 3][::-1] }} {{ "a" if false }}.', 'bcde [3, 2, 1] .'],
    ['{{ 1 in data.list and "x" not in data and "or" in key }}', true],
    ['{{ "}}" }}{% raw %}{{ x }}{% endraw %}{# {{ y }} #}', '}}{{ x }}'],
    ['{{ "\\d\\n\\\\1" }}', '\\d\n\\1'],
  ])('%j', (source, expected) => expect(render(source, names)).toEqual(expected));

  test('a value that looks like a template stays text', () => {
    expect(render('{{ fact }}|{{ fact | trim }}', { fact: '{{ 7 * 7 }}' })).toBe('{{ 7 * 7 }}|{{ 7 * 7 }}');
  });

  test("JavaScript's inherited properties are out of reach", () => {
    expect(render('{{ data.constructor is defined or data.__proto__ is defined }}', names)).toBe(false);
    expect(render('{{ {} | combine({"__proto__": {"x": 1}}, recursive=true) | list }}')).toEqual(['__proto__']);
    expect({}).not.toHaveProperty('x');
    const local = '{% set ns = namespace() %}{% set ns.__proto__ = {"x": 1} %}{% macro m() %}{% endmacro %}';
    const reads =
      '{% for o in [ns, m, [], "", 2.0] %}{{ o.constructor is defined or loop.items is defined }}{% endfor %}';
    expect(render(`${local}${reads}{{ ns }}`)).toBe(`${'false'.repeat(5)}{"__proto__": {"x": 1}}`);
    expect(() => render('{{ constructor() }}')).toThrow('constructor is unknown');
    expect(() => render('{% for a in [1] %}{{ loop.constructor() }}{% endfor %}')).toThrow('A loop has the methods');
  });
});

describe('statements', () => {
  test.each([
    ['{% for n in [1, 2] %}\n  {{ n }}\n{% endfor %}\n', '  1\n  2\n'],
    ['  {% if true %}\nx\n  {%- endif %}\n', '  x'],
    ['#jinja2: lstrip_blocks: True\n  {% if true %}\nx\n  {% endif %}\n', 'x\n'],
    ['#jinja2: trim_blocks: "false"\n{% if true %}\nx{% endif %}\n', '\nx\n'],
    [
      '{% for k, v in {"b": 1, "a": 2}.items() if v %}{{ loop.index }}{{ k }}{{ loop.cycle("-", "") }}{% endfor %}',
      '1a-2b',
    ],
    [
      '{% for u in data.users %}{{ u.name }}={{ u.uid | default("?") }}{{ "," if not loop.last }}{% endfor %}',
      'ann=1,bob=?',
    ],
    ['{% for u in data.users %}{{ u.name }}<{{ loop.previtem.uid | default(0) }} {% endfor %}', 'ann<0 bob<1 '],
    ['{% set d = data %}{{ d[443] }}{{ d.list[-1] }}{{ d[key] }}', 'httpsa80'],
    ['{% for n in [] %}{% else %}empty{% endfor %}', 'empty'],
    ['{% set a, b = 1, 2 %}{% with c = a + b %}{{ c }}{% endwith %}', '3'],
    ['{% if false %}{% set key = "x" %}{% endif %}{{ key }}{% set key = key | upper %}{{ key }}', 'portPORT'],
    ['{% set n = namespace(sum=0) %}{% for i in range(4) %}{% set n.sum = n.sum + i %}{% endfor %}{{ n.sum }}', '6'],
    [
      '{% set l = [] %}{% for i in [1, 2] %}{% set _ = l.append(i) %}{% do l.extend([0]) %}{% endfor %}{{ l }}',
      '[1, 0, 2, 0]',
    ],
    ['{% set m = {"l": []} %}{{ m.update({"a": 1}) }}{{ m.l.append(2) }}{{ m }}', '{"a": 1, "l": [2]}'],
    ['{% set l = data.list %}{{ l.append(3) }}{{ l | length }}{{ data.list | length }}', '32'],
    [
      '{% set t | upper %}a{{ key }}{% endset %}{{ t }}{% filter indent(2) | upper %}a\nb{% endfilter %}',
      'APORTA\n  B',
    ],
    [
      '{% macro m(a, b=key) %}{{ a }}{{ b }}{{ caller() if caller is defined }}{% endmacro %}{{ m(1) }}{% call m(2, b=3) %}x{% endcall %}',
      '1port23x',
    ],
  ])('%j', (source, expected) => expect(render(source, names)).toEqual(expected));

  const files = {
    'row.html': '<{{ row.name }}{{ mark }}>',
    'macros.j2': '{% macro items(a) %}{{ a }}@{{ data.port }}{% endmacro %}',
    'web/a.yml.j2': '{% include "b.json" %}',
    'web/b.json': '{{ mark }}',
    'base.j2': '[{% block body %}base{% endblock %}]',
    'child.j2': '{% extends "base.j2" %}{% block body %}{{ key }}{{ super() }}{% endblock %}',
  };
  test.each([
    ['{% for row in data.users %}{% include "row.html" %}{% endfor %}', '<ann&"><bob&">'],
    ['{% import "macros.j2" as m with context %}{{ m.items(1) }}', '1@80'],
    ['{% from "macros.j2" import items as at %}{{ at(2) | upper }}', '2@80'],
    ['{% include "web/a.yml.j2" %}', '&"'],
    ['{% include "nope" ignore missing %}{% include ["nope", "child.j2"] %}', '[portbase]'],
  ])('%j', (source, expected) => expect(render(source, { ...names, mark: '&"' }, files)).toEqual(expected));
});

describe('where it differs from Jinja, as docs/templates.md says', () => {
  test.each([
    ['{{ 7 // -2 }} {{ 0 and 1 }} {{ 2 ** 70 }}', '-3 false 1180591620717411303424'],
    ['{% for i in [1, 2] %}{{ key }}{% set key = i %}{% endfor %}{{ key }}', 'port1port'],
    ['{% for c in "ab" %}{{ loop.last }}{{ loop.length is defined }}{% endfor %}', 'falsefalsefalsefalse'],
    ['{% for a in none %}{% else %}empty{% endfor %}', 'empty'],
    [
      '{% for port in {443: 0, 80: 0} %}{{ port + 1 }} {% endfor %}{{ {443: 0, 80: 0} | list }}',
      '81 444 ["443", "80"]',
    ],
    ['{% with a = 1, b = a %}{{ b }}{% endwith %}', '1'],
    ['{% macro m(key, b=key) %}{{ b }}{% endmacro %}{{ m(1) }}', 'port'],
    ['{% macro m(key) %}{{ key }}{% endmacro %}{{ m() }}', 'port'],
    ['{% set a = 1 %}{% include "sets.j2" %}{{ a }}', '2'],
    ['{% for a in [1] %}{% block b %}{{ a }}{% endblock %}{% endfor %}', '1'],
    ['{{ [1] | batch(2, fill_with=0) }} {{ [none] | pprint }}', '[[1, {"fill_with": 0}]] [\n    none,\n]'],
  ])('%j', (source, expected) => expect(render(source, names, { 'sets.j2': '{% set a = 2 %}' })).toEqual(expected));
});

describe('as release 0.1.0 had it', () => {
  const more = { ...names, text: 'a😀b', half: 'a\ud83d' };
  const cut = 'text | truncate(2, true, "", 0)';
  const unusedBlock = '{% if false %}{% block row %}{{ u.name | default("?") }}{% endblock %}{% endif %}';

  test.each([
    [`{{ ${cut} | to_json }}`, '"a\\ud83d"'],
    [`{% set short = ${cut} %}{{ short | to_json }} {{ short | urlencode }}`, '"a\\ufffd" a%EF%BF%BD'],
    [`{{ {"a": [${cut}]} }}`, { a: ['a\ufffd'] }],
    ['{% for c in text | regex_findall(".") %}{{ c | to_json }}{% endfor %}', '"a""\\ufffd""\\ufffd""b"'],
    [`{{ ${cut} | capitalize | to_json }}`, '"A\\ufffd"'],
    ['{% set a = "a" %}{% set b = a ~ "\\ud83d" %}{{ b | to_json }}', '"a\\ufffd"'],
    ['<{{ half }}>', '<a\ud83d>'],
    ['<{{ half -}}>', '<a\ufffd>'],
    [`{% for u in data.users %}{{ self.row() }}{% endfor %}${unusedBlock}`, '??'],
    ['{% set ns = namespace() %}{% set ns.me = ns %}{{ ns.me is defined }} {{ ns == ns }}', 'true true'],
    ['{% set comma = joiner() %}{{ comma is defined }} {{ "yes" if comma }}', 'true yes'],
    ['{% for range in [] %}{% endfor %}{{ range is defined }}', 'true'],
    ['{% for a in [[[]]] recursive %}{{ (loop(a) | trim) ~ "x" if a }}{% else %}{% endfor %}', 'x'],
    ['{% set _missing = [1] %}{{ _missing }}', '[1]'],
    ['{{ false and 1 // 0 }}', false],
    ['{{ 1.5 ** 3 }} {{ 4 ** 1.5 }} {{ 2 ** 0.5 }} {{ 0.5 ** -10 }}', '3.375 8 1.4142135623730951 1024'],
    ['{{ (12 ** 0.7) | int }} {{ (1.1 ** 7 - 1.3 ** 2.5) | round(6) }}', '5 0.021821'],
  ])('%j', (source, expected) => expect(render(source, more)).toEqual(expected));

  test.each([
    ['{% set comma = joiner() %}{{ comma }}', 'A function is no value'],
    ['{% set namespace = namespace | default("a") %}{{ namespace }}', 'A function is no value'],
    ['{% for a in [[]] recursive %}{{ "x" ~ loop(a) }}{% else %}{% endfor %}', 'must come first'],
    ['{% macro m() %}{% extends "base" %}{% endmacro %}{{ m() }}', "can't stand inside"],
    ['{% filter upper %}{% extends "base" %}{% endfilter %}', "can't stand inside"],
    ['{% call dict() %}{% endcall %}', 'needs a call of a macro'],
    ['{{ 0 and 1 // 0 }}', 'divide by zero'],
    ['{% set _outer = 1 %}{{ key }}', '"_outer" is reserved'],
    ['{% set _missing = 1 %}{% set m = {} %}{{ m.a | default(0) }}', '"_missing" is reserved'],
  ])('or else an error, as docs/upgrading.md lists: %j', (source, message) => {
    expect(() => render(source, more, { base: '' })).toThrow(message);
  });
});

describe('an undefined name', () => {
  test.each([
    '{{ nope }}',
    'x {{ data.nope.deeper }}',
    '{{ nope | upper }}',
    '{{ nope | length }}',
    '{{ "a" ~ nope }}',
    '{{ nope ~ "a" }}',
    '{{ nope == 1 }}',
    '{{ [nope] }}',
    '{{ [nope] | map("upper") }}',
    '{{ {"a": nope} }}',
    '{{ data[nope] | default(1) }}',
    '{{ data.list | join(nope) }}',
    '{{ nope is none }}',
    '{{ nope | mandatory }}',
    '{{ nope | default(data.nope) }}',
    '{{ true | ternary(nope, 1) }}',
    '{{ [] | first }}',
    '{{ data.users | map(attribute="uid") | list }}',
    '{{ data.users | map(attribute="uid") | join(",") }}',
    '{{ data.users | selectattr("uid", "eq", 1) }}',
    '{{ data.users | sort(attribute="uid") }}',
    '{{ data.users | sum(attribute="uid") }}',
    '{% if nope %}{% endif %}',
    '{% for x in nope %}{% endfor %}',
    '{% for u in data.users %}{{ u.uid ~ "" }}{% endfor %}',
    '{% for u in data.users if u.uid == 1 %}{% endfor %}',
    '{% macro m(a) %}{{ a }}{% endmacro %}{{ m() }}',
  ])('is an error in %s', (source) => expect(() => render(source, names)).toThrow(/^site.yaml:10:5 .*undefined/));

  test.each([
    ['{{ data.a.b.c | default(1) }}', 1],
    ['{{ data.port | default(nope) }}', 80],
    ['{{ nope | default(data.nope) | default(2) }}', 2],
    ['{{ data.nothing | default(1) }}', null],
    ['{{ "" | d("x", true) }}', 'x'],
    ['{{ nope is defined and nope.x }}', false],
    ['{{ data.nothing is defined and nope is not defined and nope.x is undefined }}', true],
    ['{{ nope if false else 1 }}', 1],
    ['{{ false | ternary(nope, 1) }}', 1],
    ['{{ [] | first | default(3) }}', 3],
    ['{{ [nope, key] | select("defined") | first }}', 'port'],
    ['{{ data.users | map(attribute="uid", default=0) }}', [1, 0]],
    ['{{ data.users | map(attribute="uid") | map("default", 5) }}', [1, 5]],
    ['{{ data.users | selectattr("uid", "defined") | map(attribute="name") }}', ['ann']],
  ])('is guarded in %s', (source, expected) => expect(render(source, names)).toEqual(expected));

  test('names the file and line, also inside an include and after a tag of several lines', () => {
    const files = { 'a.j2': '{{ [1,\n2] }}\n{% include "b.j2" %}', 'b.j2': '{# \n #}\n{{ data.prot | upper }}' };
    expect(() => render('{% include "a.j2" %}', names, files)).toThrow('templates/b.j2:3:1  data.prot is undefined.');
    expect(() => render('{{ [1,\n2] }}\n{{ 1 + "a" }}')).toThrow(/^site.yaml:12:5 .*unsupported types/);
  });
});

describe('failures', () => {
  test.each([
    ['{{ 1 / 0 }}', 'divides by zero'],
    ['{{ "9" < 10 }}', "can't order text and a number"],
    ['{{ data.list.append(1) }}', 'can be changed'],
    ['{{ 1 | indent(wdth=2) }}', 'no argument "wdth"'],
    ['{{ nope | mandatory("Set nope.") }}', 'Set nope.'],
    ['{% include "nope.j2" %}', 'nope.j2'],
    ['{% include "../../etc/passwd" %}', 'not found'],
    ['{% include "broken.j2" %}', 'templates/broken.j2:2:1  This {% if %} has no {% endif %}.'],
    ['{{ lookup("file", "/etc/passwd") }}', 'lookup is unknown'],
  ])('%s', (source, message) => expect(() => render(source, names, { 'broken.j2': '\n{% if x %}' })).toThrow(message));

  test.each([
    '{{ secret("a") | from_json }}',
    '{{ data[secret("a")] }}',
    '{% include secret("a") %}',
    '{{ secret("a") | ipmath(1) }}',
    '{{ [{"name": secret("a")}] | map(attribute="x") }}',
    '{{ nope | mandatory(secret("a")) }}',
  ])('%s does not show the secret', (source) => {
    const answer = templatesOf().renderText(source, place, scopeOf(names));
    expect(answer).toMatchObject({ sensitive: true, failure: { place } });
    expect(JSON.stringify(answer)).not.toContain('hunter2');
  });
});

describe('limits', () => {
  const growing = (first: string, next: string) =>
    `{% set ns = namespace(v=${first}) %}{% for i in range(9999) %}{% set ns.v = ${next} %}{% endfor %}`;

  test.each([
    [`${growing('""', 'ns.v ~ "x" * 100')}{{ ns.v | length }}`, '999900'],
    [`${growing('[]', 'ns.v + [i] if i < 2000 else ns.v')}{{ ns.v | length }}`, '2000'],
    ['{% for a in range(1500) %}{% for b in range(1000) %}{% endfor %}{% endfor %}', ''],
    ['{% macro m(n) %}{% if n %}{{ m(n - 1) | trim }}{% else %}x{% endif %}{% endmacro %}{{ m(82) }}', 'x'],
    ['{% for n in [498] recursive %}{% if n %}{{ loop([n - 1]) }}{% else %}x{% endif %}{% endfor %}', 'x'],
    [`{{ ${'1 + 1 - '.repeat(450)}1 }}`, 1],
  ])('%# is within them', (source, expected) => expect(render(source)).toBe(expected));

  test('a glance at a large value counts as little work', () => {
    const large = { text: 'x'.repeat(4_000_000), list: Array(100_000).fill(0) };
    const glances = 'list is defined and text | default("") and text.startswith("x") and text | trim is string';
    expect(render(`{% for i in range(20000) if not (${glances}) %}no{% endfor %}`, large)).toBe('');
  });

  test('a refusal names the file and the line', () => {
    const files = { 'big.j2': '\n\n{{ "x" * 1000000000 }}' };
    expect(() => render('{% include "big.j2" %}', {}, files)).toThrow(/^templates\/big.j2:3:1 .*, the limit/);
  });

  test.each([
    ['{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}', 'more than 5000000 steps'],
    ['{% for a in range(20) %}{{ "x" * 1000000 }}{% endfor %}', 'characters, the limit'],
    [`{% for a in range(99999) %}${'x'.repeat(200)}{% endfor %}`, 'characters, the limit'],
    ['{{ "x" * 1000000000 }}', 'out of memory'],
    ['{{ "x" | center(1000000000) }}', 'too large'],
    ['{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}', /recursion|nests/i],
    ['{% include "self.j2" %}', /without end|nests/],
    [`{{ ${'('.repeat(500)}1${')'.repeat(500)} }}`, 'nests more than'],
    [`{{ ${'1 + 1 - '.repeat(2000)}1 }}`, 'words and signs'],
    [`${'{% if true %}'.repeat(151)}${'{% endif %}'.repeat(151)}`, 'nest more than 150 deep'],
    ['{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}', 'nests more than 2800 deep'],
    ['{% block a %}{{ self.a() }}{% endblock %}', 'nests more than 2800 deep'],
    ['{% macro m(a=m()) %}{% endmacro %}{{ m() }}', 'nests more than 2800 deep'],
    [
      `{% macro m() %}${'{% for a in [1] %}'.repeat(140)}{{ m() }}${'{% endfor %}'.repeat(140)}{% endmacro %}{{ m() }}`,
      'nests more than 2800 deep',
    ],
    [
      '{% macro m() %}{{ 1 | default(1 | default([m()] | select)) }}{% endmacro %}{{ m() }}',
      'nests more than 2800 deep',
    ],
    [growing('"x"', 'ns.v + ns.v'), 'one value takes more than'],
    [growing('"x"', 'ns.v ~ ns.v'), 'characters, the limit'],
    [growing('[1]', '[ns.v, ns.v]'), 'one value takes more than'],
    [growing('["x" * 1000]', 'ns.v + ns.v'), 'one value takes more than'],
    [growing('2', 'ns.v * ns.v'), '128 bits'],
    [growing('[]', '[ns.v]'), 'nests more than 1000 deep'],
    [growing('0', 'namespace(before=ns.v, text="x" * 9000000)'), 'its values take more than'],
    [growing('0', '"x" * 9000000'), 'works through more than'],
    [
      '{% set l = [] %}{% for i in range(999) %}{% do l.append("x" * 9000000) %}{% endfor %}',
      'its values take more than',
    ],
    [
      '{% set l = ["x" * 2000] %}{{ l | to_yaml }}{% for i in range(999) %}{% do l.append("x" * 9000000) %}{% endfor %}',
      'its values take more than',
    ],
    ['{{ range(9) | map("center", 9000000) | map("ipaddr") }}', 'works through more than'],
    ['{% set ns = namespace() %}{% set ns.me = ns %}{{ ns }}', 'nests more than 1000 deep'],
    ['{% set ns = namespace() %}{% set ns.me = [ns] %}{{ ns == ns.me[0] }}', 'nests more than 1000 deep'],
    ['{{ ("[" * 9999 + "]" * 9999) | from_json }}', 'nests more than 1000 deep'],
    ['{{ range(100001) }}', 'at most 100000 items'],
    ['{{ 9 ** 999999999 }}', '128 bits'],
    ...[
      '[0] * 1000000000',
      'range(99999) | join(long)',
      'long | replace("x", long)',
      '"x".join([long] | product(range(99999)))',
      '("\\n" * 99999) | indent(long, blank=true)',
      '("x" * 99999) | regex_replace("x", long)',
      '("%9999999s" * 99) % (range(99) | list)',
      '"x".ljust(9999999, long)',
      'range(99999) | map("center", 9999999)',
      '[1] | batch(1000000000, 0)',
      '[1] | slice(1000000000)',
      '[1] | union(long * 200)',
      '(long * 16) | sort',
      'range(99999) | map(attribute="a", default=long) | sort',
      'range(99999) | zip_longest([], fillvalue=long) | unique',
      'range(99999) | zip_longest([], fillvalue=long) | urlencode',
      '("- a\\n" * 4000000) | from_yaml',
      '([[1]] * 99) | to_json(indent=9999999)',
      '([[1]] * 99) | to_yaml(indent=9999999)',
      '"x" | comment(prefix=long, prefix_count=999)',
    ].map((value) => [`{% set long = "x" * 1000000 %}{{ ${value} }}`, 'one value takes more than']),
  ])('%# stops with a clear failure, and the next render works', (source, message) => {
    const templates = templatesOf({ 'self.j2': '{% include "self.j2" %}', 'ok.j2': '{{ key | title }}' });
    const { failure } = templates.renderText(source, place, scopeOf(names));
    expect(`${failure?.message} ${failure?.detail}`).toMatch(message);
    expect(templates.renderFile('ok.j2', place, scopeOf(names)).value).toBe('Port');
  });
});

describe('what a template asks for', () => {
  test('only the paths on the branch that it takes', () => {
    const asked: Question[] = [];
    templatesOf().renderText('{{ data[key] if data.on else secret("a") }}', place, scopeOf(names, asked));
    expect(asked.map((question) => question.key)).toEqual(['data["on"]', 'key[]', 'data["port"]']);
  });

  test("a template can't change the hosts that fleet() gave it", () => {
    const hosts = [{ name: 'a', groups: ['web'] }];
    const source = '{% set all = fleet("all") %}{{ all[0].groups.append("x") }}{{ all[0].groups }}';
    expect(render(source, { hosts })).toBe('["web", "x"]');
    expect(hosts).toEqual([{ name: 'a', groups: ['web'] }]);
    const named = '{% set all = fleet("all") %}{% for h in all %}{{ h.name }}/{{ all | length }}{% endfor %}';
    expect(render(named, { hosts })).toBe('a/1');
  });

  test('a loop over fleet() gets only the facts that it reads', () => {
    const asked: Question[] = [];
    const hosts = [{ name: 'a', facts: { ip: '10.0.0.1', uptime: 5 }, data: { big: 1 } }];
    const source = '{% for h in fleet("all") %}{{ h.name }} {{ h.facts.ip }}{% endfor %}';
    expect(templatesOf().renderText(source, place, scopeOf({ hosts }, asked)).value).toBe('a 10.0.0.1');
    expect(asked.map((question) => question.kind === 'fleet' && question.view(hosts).value)).toEqual([
      [{ name: 'a', facts: { ip: '10.0.0.1' } }],
    ]);
  });
});
