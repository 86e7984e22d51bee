import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { describeWith } from '../../../../test/support/requirements.ts';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { render } from './template-set.fixture.ts';

const names = {
  text: "It's a line\n\n  and $more\n",
  app: { env: { A: '1', B: 'two words' }, port: 8080, tls: { enabled: true } },
  users: [
    { age: 30, groups: ['adm', 'dev'], name: 'bob', team: 'a' },
    { age: 20, groups: [], name: 'Ann', team: 'b' },
    { age: 25, groups: ['dev'], name: 'cy', shell: '/bin/zsh', team: 'a' },
  ],
};

const expressions = String.raw`
text | comment
text | comment('c')
'a' | comment('erlang', prefix='%%%', postfix='%%%', prefix_count=2)
'a' | comment('xml', decoration='  ')
'a' | comment('plain', beginning='<<', end='>>')
text | indent
text | indent(2, true, true)
text | quote
text | trim | b64encode
text | b64encode | b64decode
text | hash('md5')
text | hash('sha512')
text | urlencode
['https://u:p@Host:443/a/b?q=1#f', 'http://[::1]', '/a'] | map('urlsplit') | list
'tcp://10.0.0.1:2379' | urlsplit('port')
text | title
text | capitalize
text | regex_escape
text | regex_replace('^', '> ', multiline=true)
text | regex_replace('$', '!')
text | regex_replace('(?P<w>[a-z]+) ', '<\\g<w>> ')
text | regex_replace('\\s*', '-')
text | regex_search('^ +(\\w+)', '\\1', multiline=true)
text | regex_findall('[a-z]{3,}')
text.split()
text.split(' ', 2)
text.rsplit(None, 1)
text.splitlines()
text[-6:-1] ~ text[::5]
'foo bar baz qux' | truncate(11, false, '...', 0)
['a' | center(4), 'ab' | center(5), 'a-b' | replace('', '.')]
app | to_json
app | to_nice_json(indent=2)
app | to_nice_yaml
users | to_nice_yaml(indent=2)
app | combine({'env': {'C': 3}}, recursive=true) | dict2items
{'l': [1, 2]} | combine({'l': [3, 1]}, list_merge='prepend_rp')
users | items2dict(key_name='name', value_name='age') | dictsort
users | selectattr('groups', 'contains', 'dev') | map(attribute='name') | list
users | rejectattr('shell', 'defined') | map(attribute='name') | map('upper') | join('+')
users | map(attribute='groups') | flatten | unique
users | sum(attribute='groups', start=[])
users | sort(attribute='name', case_sensitive=true) | map(attribute='age') | list
users | subelements('groups') | map('last') | list
['b', 'A', 'a'] | unique | list
[[1, 2, 3] | union([4, 1]) | sort, [1, 2, 3] | difference([2]) | sort, [1, 2] | zip([3]) | list]
[1, [none, [2]]] | flatten(1)
range(5) | batch(2, 0) | list
['1.10', '1.9.1', '1.9', '1.10a'] | select('version', '1.9', '>') | list
['yes', 'ON', 'True', '1', 'y', '', 0, 1] | map('bool') | list
['/a/b/', 'a', '/', '//a'] | map('dirname') | list
['/a/.b', 'a.b.c'] | map('splitext') | list
['3.7', '0x1f', ' 4 ', 'x'] | map('int') | list
[2.567 | round(2), 2.675 | round(2), 0.125 | round(2), 7 // 2, -7 // 2, -7 % 3, 2 ** 10, 1 + 2 * 3 - 4]
'%s:%05d %-4s|%.1f %o' | format('a', -42, 'b', 2.26, 8)
'{0}-{1:>4}-{x:.2f}'.format('a', 7, x=1.0)
['1K' | human_to_bytes, '1.5 MB' | human_to_bytes]
[app.nope.deeper | default('d'), '' | default('d'), '' | default('d', true), app.tls.enabled | ternary('on', 'off')]
`
  .trim()
  .split('\n');

const statements = `{# a comment #}
{% for user in users if user.groups %}
  {% if loop.first %}
first
  {%- endif %}

  {{ user.name }}: {{ user.groups | join(',') }}{{ '' if loop.last else ';' }}
{% else %}
none
{% endfor %}
{% for team, members in users | groupby('team') %}{{ team }}={{ members | length }} {% endfor %}

{% set seen = [] %}
{% for key, value in app.env.items() -%}
  {% set _ = seen.append(key | lower) %}
  {{- key }}={{ value | quote }}
{% endfor %}
{% macro line(a, b='x') -%}
{{ a }} {{ b }}
{%- endmacro %}
{{ line(seen | join) }}
{% set stock = {'a': 1, 'b': 2} %}
{% for key in 'a', 'c' %}{{ stock.pop(key, 0) }}{{ seen.pop() }}{% endfor %}{{ stock | length }}{{ seen | length }}
{% raw %}
{{ kept }}
{% endraw %}
{% filter upper %}
end
{% endfilter %}
`;

describeWith(['ansible'], 'templates give what Ansible gives', () => {
  test('for filters, methods, statements and whitespace', async () => {
    const folder = temporaryFolder();
    const at = (name: string) => path.join(folder, name);
    // Values go through JSON, since the two print booleans and lists differently.
    const source = `${expressions.map((each, n) => `${n} {{ (${each}) | to_json(sort_keys=true) }}\n`).join('')}${statements}`;
    writeFileSync(at('in.j2'), source);
    writeFileSync(at('vars.json'), JSON.stringify(names));
    const args = [
      'localhost',
      '-m',
      'template',
      '-a',
      `src=${at('in.j2')} dest=${at('out')}`,
      '-e',
      `@${at('vars.json')}`,
    ];
    const env = { ...process.env, HOME: folder, ANSIBLE_REMOTE_TEMP: folder, LC_ALL: 'C.UTF-8' };
    await promisify(execFile)('ansible', args, { env, cwd: folder });
    expect(render(source, names)).toBe(readFileSync(at('out'), 'utf8'));
  });
});
