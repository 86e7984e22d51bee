import { expect, test } from 'vitest';
import { errorsOf, type Written, warningsOf, withResources } from './site.fixture.ts';

function warnings(site: Written) {
  expect(errorsOf(site)).toEqual([]);
  return warningsOf(site);
}

const templated = withResources('{ type: file, name: /a, template: a.j2 }');
const ofTemplate = (text: string) => warnings({ 'site.yaml': templated, 'templates/a.j2': `\n${text}` });
const family = 'Did you mean "facts.os.family"?';

test.each([
  ['{{ facts.os.famly }}', `"facts.os.famly" is undefined on every host. ${family}`],
  [`{{ facts['os']["famly"] }}`, family],
  ['{{ facts.os.famly | default("x") }}', family],
  ['{% if facts.os.famly is defined %}{% endif %}', family],
  ['{{ facts.get("os", {}).get("famly") }}', family],
  ['{{ "famly" in facts.os }}', family],
  ['{{ facts.os | attr("famly") }}', family],
  ['{{ facts.family }}', family],
  ['{{ facts.os_family }}', family],
  ['{{ facts.virtualization.virtual }}', 'Did you mean "facts.virtualisation"?'],
  ['{{ facts.rack }}', 'A custom fact is "facts.custom.rack".'],
  ['{{ facts.memory.free }}', 'Use "total" or "swap".'],
  ['{{ facts.hostname.short }}', '"facts.hostname" is text.'],
  ['{{ facts.disks.sda }}', 'Take one item first'],
  ['{{ facts.disks[0].sise }}', 'Did you mean "facts.disks[…].size"?'],
  ['{{ facts.network.interfaces.eth0.ipv5 }}', 'Did you mean "facts.network.interfaces.eth0.ipv4"?'],
  ['{{ facts.network.interfaces[host.name].mak }}', 'Did you mean "facts.network.interfaces.NAME.mac"?'],
  ['{% for name, each in facts.network.interfaces.items() %}{{ each.mak }}{% endfor %}', 'NAME.mac"?'],
  ['{% set os = facts.os %}{{ os.famly }}', family],
  ['{{ fleet("all") | map(attribute="facts.os.famly") | list }}', family],
  ['{{ fleet("all") | map(attribute="facts.os") | map(attribute="famly") | list }}', family],
  ['{{ fleet("all") | sort(attribute="name,facts.os.famly") }}', family],
  ['{{ fleet("all") | groupby("facts.os.famly") }}', family],
  ['{{ (fleet("all") | selectattr("name") | first).facts.os.famly }}', family],
  ['{% for host in fleet("all") %}{{ host.facts.os.famly }}{% endfor %}', family],
  ['{{ fleet("all")[0].lables }}', 'Did you mean "labels"?'],
  ['{{ facts.os.version == 12 }}', 'is text, so it never equals the number 12. Write "12", with the quotes. Or use'],
  ['{{ 24.10 != facts.os.version }}', 'Write "24.10"'],
  ['{{ facts.os.version in ["11", 12] }}', 'Write "12"'],
  ['{{ facts.os.version is eq 12 }}', 'Write "12"'],
  ['{{ facts.os.major not in ["12"] }}', 'Write 12, with no quotes.'],
  ['{{ facts.os.version | int == "12" }}', 'Write 12, with no quotes.'],
  ['{{ facts.virtualisation.virtual == "true" }}', 'Write true or false'],
  ['{{ facts.os == "debian" }}', 'such as "facts.os.family"'],
  ['{{ facts.os.name == ["debian"] }}', 'use "in"'],
  ['{{ host.labels.canary == true }}', 'Write "true"'],
  ['{{ host.labels.tier | default("") == 1 }}', 'Write "1"'],
  ['{{ 1 in host.groups }}', 'Write "1"'],
  ['{{ fleet("all") | selectattr("labels.tier", "==", 1) }}', 'Write "1"'],
  [
    '{{ facts.os.version >= 12 }}',
    `can't be ordered with the number 12. Write facts.os.version is version("12", ">=").`,
  ],
  ['{{ "5.10" < facts.kernel.release }}', 'Write facts.kernel.release is version("5.10", ">").'],
  ['{{ host.labels.release < "1.10" }}', 'is ordered as text'],
  ['{{ facts.memory.total > "1024" }}', 'Write 1024, with no quotes.'],
  ['{{ facts.os.family == "Debian" }}', 'is never "Debian". Did you mean "debian"?'],
  ['{{ facts.os.family in ["ubuntu"] }}', 'Did you mean "debian"?'],
  ['{{ facts.os.family == "debain" }}', 'Did you mean "debian"?'],
  ['{{ facts.cpu.architecture == "amd64" }}', 'Did you mean "x86_64"?'],
])('%s gets a warning', (text, advice) => {
  const found = ofTemplate(text);
  expect(found).toEqual([expect.stringContaining(advice)]);
  expect(found[0]).toMatch(/^templates\/a\.j2:2:/);
});

test.each([
  '{{ facts.custom.any.thing == 12 }} {{ facts.custom.version > "1" }} {{ host.labels.anything }}',
  '{{ facts.network.interfaces.wg0.ipv4[0] }} {{ "wg0" in facts.network.interfaces }} {{ facts.hostname[0] }}',
  '{{ facts.os.version == "12" }} {{ facts.os.major >= 12 }} {{ facts.os.version | float > 20.04 }}',
  '{{ facts.os.version is version(12, ">=") }} {{ 12 in facts.os.version }} {{ facts.os.major in "11 12" }}',
  '{{ facts.os.family in ["arch", "alpine", "nixos"] }} {{ facts.os.name in ["devuan", "openEuler"] }}',
  '{{ host.labels.get("tier") == none }} {{ host.labels.tier | default(0) == 0 }} {{ host.name < "m" }}',
  '{{ (facts.os | combine({"mine": 1})).mine }} {{ fleet("all")[0].data.any.thing }}',
  '{{ fleet("all") | map(attribute="labels.tier", default=0) | select("eq", 0) }}',
  '{% for facts in [{"mine": 1}] %}{{ facts.mine }}{% endfor %}',
  '{% for h in fleet("all") %}{% for h in [{"mine": 1}] %}{{ h.mine }}{% endfor %}{% endfor %}',
  '{% for h in fleet("all") %}{% endfor %}{% macro show(h) %}{{ h.mine }}{% endmacro %}',
  '{% if host.name %}{% set os = {"mine": 1} %}{% else %}{% set os = facts.os %}{% endif %}{{ os.mine }}',
  '{% set os = facts.os %}{% do os.update({"mine": 1}) %}{{ os.mine }}',
])('%s gets none', (text) => {
  expect(ofTemplate(text)).toEqual([]);
});

test('every place that holds a template is checked', () => {
  const site = `policies:
  app:
    target: all
    when: facts.os.famly == "debian"
    requires: [os.famly == "debian"]
    vars: { os: "{{ facts.os }}", other: ["{{ facts.os.famly }}"] }
    resources:
      - { type: file, name: "/{{ item }}", for_each: "{{ [facts.os.famly] }}" }
      - { type: file, name: "/{{ item.facts.os.famly }}", for_each: "{{ fleet('all') }}" }
      - { type: file, name: /a, template: a.j2, when: facts.os.famly is defined }
      - { type: file, name: /b, template: a.j2, vars: { os: { famly: 1 } } }
      - { type: module, name: m, use: m, params: { p: "{{ facts.os.famly }}" } }
modules:
  m: { params: [p], resources: [{ type: file, name: "/{{ facts.os.famly }}" }] }
outputs:
  families: "{{ fleet('all') | map(attribute='facts.os.famly') | list }}"
`;
  const found = warnings({
    'site.yaml': site,
    'templates/a.j2': '{% include "b.j2" %}',
    'templates/b.j2': '{{ os.famly }}',
    'templates/named-by-a-host.j2': '{{ facts.os.famly }}',
  });
  expect(found.filter((each) => !each.endsWith(family))).toEqual([]);
  expect(found.map((each) => each.split(':', 2).join(':'))).toEqual([
    ...[4, 5, 6, 8, 9, 10, 12, 14, 16].map((line) => `site.yaml:${line}`),
    'templates/b.j2:1',
    'templates/named-by-a-host.j2:1',
  ]);
});

test('an included template may be given another meaning of a name', () => {
  const outer = '{% for facts in [{"mine": 1}] %}{% include "b.j2" %}{% endfor %}';
  expect(warnings({ 'site.yaml': templated, 'templates/a.j2': outer, 'templates/b.j2': '{{ facts.mine }}' })).toEqual(
    [],
  );
});

test.each([
  ['latest', 'Give the version to upgrade to'],
  ['Newest', 'Give the version to upgrade to'],
  ['present', 'Remove "version"'],
  ['installed', 'Remove "version"'],
  ['true', 'Remove "version"'],
  ['absent', 'write "state: absent"'],
  ['1.22.x', 'Did you mean "1.22.*"?'],
  ['v1.22, manager: apt', 'starts with a digit'],
])('the package version %s gets a warning', (version, advice) => {
  for (const name of ['nginx', '"{{ host.name }}"']) {
    const site = withResources(`{ type: package, name: ${name}, version: ${version} }`);
    expect(warnings(site)).toEqual([expect.stringContaining(advice)]);
  }
});

test.each(['12', '1.10', '1.22.*', '"1:2.3~rc1-4"', 'svn123', 'svn*', 'null'])(
  'the version %s gets none',
  (version) => {
    expect(warnings(withResources(`{ type: package, name: nginx, version: ${version} }`))).toEqual([]);
  },
);

test.each(['*', '>=1.2', '~> 1.2', '^1.2', ''])('the package version "%s" is an error', (version) => {
  expect(errorsOf(withResources(`{ type: package, name: nginx, version: "${version}" }`))).toEqual([
    expect.stringMatching(/^site\.yaml:5:.*such as 1\.22\.1-9 or 1\.22\.\*/),
  ]);
});
