import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Inventory } from '../inventory/inventory.ts';
import { mutationsOf } from './mutations.fixture.ts';
import { errorsOf, filesOf, warningsOf, webTier, withResources } from './site.fixture.ts';
import { validateSite } from './validate-site.ts';

const problemsOf = (written) => [...errorsOf(written), ...warningsOf(written).map((warning) => `warning ${warning}`)];
const data = 'data: { app: { port: 80 }, list: [1] }\nhosts: { h1: { data: { only: 1 } } }\n';
const withContent = (content: string, more = '') =>
  withResources(`{ type: file, name: /a, content: '${content}', ${more} }`) + data;
const withTemplates = (templates: Record<string, string>) => ({
  'site.yaml': withResources('{ type: file, name: /a, template: a.j2, vars: { v: 1 } }') + data,
  ...Object.fromEntries(Object.entries(templates).map(([name, text]) => [`templates/${name}`, text])),
});
const exec = (name: string, more = '') => `{ type: exec, name: "${name}", command: x, ${more} }`;

describe('templates', () => {
  test.each([
    [webTier],
    [
      withContent(
        '{{ data.app.port }} {{ data.only }} {{ data.list[0] }} {{ data.app.items() }} {{ facts.custom.any }}',
      ),
    ],
    [withContent('{{ data.nope | default(1) }} {{ other is defined }} {{ store.key }} {{ secret("a") }}')],
    [withContent('{{ data.tls.key }}', 'when: data.tls is defined')],
    [withContent('{{ item }} {{ a }}', 'for_each: [1], vars: { a: "{{ item }}" }, when: a > 0')],
    [withTemplates({ 'a.j2': '{% for x in [v] %}{% include "b/c.j2" %}{% endfor %}', 'b/c.j2': '{{ x }}{{ v }}' })],
    [withTemplates({ 'a.j2': '{% include "none" ignore missing %}{% if false %}{% include "a.j2" %}{% endif %}' })],
  ])('%#: a sound one passes', (written) => {
    expect(problemsOf(written)).toEqual([]);
  });

  test.each([
    [withContent('{{ data.app.port'), /^site.yaml:5:42 /],
    [withContent('{{ 1 | to_jsn }}'), /no filter "to_jsn". Did you mean "to_json"/],
    [withContent('{{ data.app.prot | int }}'), /^site.yaml:5:42 {2}"data.app.prot" is undefined.* "data.app.port"\?/],
    [withContent('{{ 1 if data.only else data.nope }}'), /^warning .*"data.nope" is undefined/],
    [withContent('{{ "a" ~ app.port }}'), /"app" is undefined. Did you mean "data.app"\?/],
    [withContent('{{ item }}'), /Only a resource with "for_each"/],
    [withContent('{{ inventory_hostname }}'), /Use host.name/],
    [withContent('{{ lookup("env", "A") }}'), /make the value once/],
    [withContent('{{ host.nmae }}'), /"host.nmae" is undefined. Did you mean "name"\?/],
    [withContent('{{ fleet("a,b") }}'), /fleet\(\) needs a target/],
    [
      `${withContent('{{ fleet("webb") }} {{ fleet(["web", "all", "h1"]) }}')}groups: { web: { hosts: [w1] } }`,
      /^warning site.yaml:5:.*no group "webb".*Did you mean "web"\?/,
    ],
    [withContent('a', 'when: "1 =="'), /^site.yaml:5:/],
    [
      withResources('type: file\n        name: /a\n        content: |\n          a\n          {{ b }}'),
      /^site.yaml:9:/,
    ],
    [withTemplates({ 'a.j2': 'one\n{% include "b.j2" %}', 'b.j2': '\n\n{{ w }}' }), /^templates\/b.j2:3:1 {2}"w" is/],
    [withTemplates({ 'a.j2': '\n{% include "bb.j2" %}', 'b.j2': '' }), /^templates\/a.j2:2:1 .*Did you mean "b.j2"/],
    [withTemplates({ 'a.j2': '{% if v %}' }), /^templates\/a.j2:1:1 /],
    [withTemplates({ 'a.j2': '', 'unused.j2': '{{' }), /^warning templates\/unused.j2:1:1 /],
    [`modules: { m: { params: [port], resources: [${exec('{{ params.prt }}')}] } }`, /Did you mean "port"/],
    [`outputs: { a: "{{ secret('a') }}" }`, /An output sees only data and fleet/],
    ['modules: { m: { params: { port: int } } }', /^warning .*For the type, write "integer"/],
    [
      'groups: { web: { hosts: [a] }, k8s-nodes: { hosts: [a] } }\npolicies: { a: { target: [web1, k8s-node] } }',
      /^warning .*no group "k8s-node".*Did you mean "k8s-nodes"/,
    ],
    ['policies: { a: { target: [all., db.example] } }', /^warning .*no group "all.".*Did you mean "all"/],
    ['# nothing', /^warning .*The site is empty/],
    ['outputs: { a: "{{ flet(1) }}" }', /"flet" is undefined. Did you mean "fleet"/],
  ])('%#: a fault is shown with its file and line', (written, problem) => {
    expect(problemsOf(written)).toEqual([expect.stringMatching(problem)]);
  });
});

describe('what one part of a site says of another', () => {
  const withFiles = (resource: string) => ({
    'site.yaml': withResources(resource),
    'files/www/index.html': '',
    'templates/motd.j2': '',
  });
  const modules = `modules:
  m: { params: { port: integer, tls: false }, resources: [${exec('inner')}] }\n`;
  const twoPolicies = (first: string, second: string) => `policies:
  a: { target: ${first}, resources: [${exec('a', 'after: exec:b')}] }
  b: { target: ${second}, resources: [${exec('b', 'after: exec:a')}] }`;

  test.each([
    [withFiles('{ type: file, name: /a, source: ./files/www/index.html }')],
    [withFiles('{ type: directory, name: /srv, source: www/, after: "file:/srv/index.html" }')],
    [withResources('{ type: file, name: /a/b, tag: conf }', exec('x', 'after: [conf, "file:/a//b/"]'))],
    [withResources(exec('n-{{ item }}', 'for_each: [1]'), exec('x', 'notify: exec:n-1'))],
    [withResources(exec('a', 'tag: t, after: t'), exec('b', 'tag: t'))],
    [withResources(exec('a', 'when: facts.custom.a'), exec('a', 'when: not facts.custom.a'))],
    [
      withResources('{ type: module, name: i, use: m, params: { port: "80" } }', exec('x', 'notify: module:i')) +
        modules,
    ],
    [twoPolicies('h1', 'h2')],
    [withResources(...Array.from({ length: 4000 }, (_, n) => exec(`${n}`, n < 3999 ? `after: exec:${n + 1}` : '')))],
  ])('%#: passes when it may hold', (written) => {
    expect(problemsOf(written)).toEqual([]);
  });

  test.each([
    [
      withFiles('{ type: file, name: /a, template: motd.j3 }'),
      'no file "motd.j3" under templates/. Did you mean "motd.j2"?',
    ],
    [withFiles('{ type: file, name: /a, source: motd.j2 }'), 'It is under templates/: use "template".'],
    [withFiles('{ type: file, name: /a, source: ../site.yaml }'), "Give a path inside the site's files/."],
    [withFiles('{ type: file, name: /a, source: .bashrc }'), 'Hidden files are ignored'],
    [withFiles('{ type: directory, name: /a, source: ww }'), 'no folder "ww" under files/. Did you mean "www"?'],
    [withResources(exec('reload'), exec('x', 'notify: exec:relaod')), 'Did you mean "exec:reload"?'],
    [withResources(exec('reload'), exec('x', 'notify: reload')), 'Did you mean "exec:reload"?'],
    [withResources(exec('n-{{ 1 }}'), exec('x', 'after: exec:other')), 'no resource has that id or tag'],
    [withResources('{ type: file, name: /a }', exec('x', 'notify: file:/a')), 'means nothing to "file:/a"'],
    [
      withResources('{ type: file, name: /a }', '{ type: file, name: //a }'),
      'file:/a is defined twice, here and at site.yaml:5:9',
    ],
    [
      withResources(
        exec('a', 'after: exec:b'),
        exec('b', 'after: t'),
        exec('c', 'tag: t'),
        exec('d', 'after: exec:a, notify: t'),
      ),
      'site.yaml:5:9  A dependency cycle, each waiting for the next: exec:a -> exec:b -> exec:c -> exec:d -> exec:a.',
    ],
    [twoPolicies('h1', 'h1'), 'exec:a -> exec:b -> exec:a'],
    [
      'policies: { a: { target: all, waits_for: b }, b: { target: all, waits_for: [a] } }',
      'wait for each other: a -> b -> a',
    ],
    ['modules: { m: { resources: [{ type: module, name: i, use: m }] } }', "can't use itself: m -> m"],
    [withResources('{ type: module, name: i, use: n }') + modules, 'There is no module "n". Did you mean "m"?'],
    [withResources('{ type: module, name: i, use: m }') + modules, 'needs the parameter "port"'],
    [withResources('{ type: module, name: i, use: m, params: { port: x } }') + modules, 'a whole number for "port"'],
    [withResources('{ type: module, name: i, use: m, params: { port: 1, tsl: 1 } }') + modules, 'Did you mean "tls"?'],
    ['groups: { web: {} }\npolicies: { a: { target: wbe } }', 'warning site.yaml:2:26  There is no group "wbe"'],
  ])('%#: is refused when it can hold on no host', (written, message) => {
    expect(problemsOf(written)).toEqual([expect.stringContaining(message)]);
  });
});

test('any input gives a site that hosts can be resolved in, or errors that each have a place and a sentence', () => {
  const property = fc.property(mutationsOf(webTier), (bytes) => {
    const result = validateSite(filesOf(bytes));
    if ('site' in result) {
      const inventory = new Inventory(result.site);
      const host = inventory.resolve({ name: 'web-01', labels: { role: 'db' } });
      for (const { target } of result.site.policies.values())
        expect(inventory.matches(target, host)).toBeTypeOf('boolean');
      return;
    }
    expect(result.errors).not.toEqual([]);
    for (const { file, line, column, message } of result.errors) {
      expect([file, line > 0, column > 0]).toEqual(['site.yaml', true, true]);
      expect(message).toMatch(/^\P{Cc}{10,1000}$/u);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("the manual's examples are valid", () => {
  const page = readFileSync(new URL('../../../../docs/sites.md', import.meta.url), 'utf8');
  const examples = [...page.matchAll(/```yaml\n([^#].*?)```/gs)].map(([, text]) => text);
  expect(examples).not.toEqual([]);
  expect(examples.flatMap(problemsOf)).toEqual([]);
});
