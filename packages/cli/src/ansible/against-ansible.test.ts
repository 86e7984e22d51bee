import { execFile } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeWith } from '../../../../test/support/requirements.ts';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { importedHosts, iniInventory, inventoryAt } from './import-ansible.fixture.ts';

async function hostsInAnsible(location: string) {
  const home = temporaryFolder();
  const env = { PATH: process.env.PATH, HOME: home, LC_ALL: 'C.UTF-8', ANSIBLE_LOCAL_TEMP: path.join(home, 'tmp') };
  const { stdout } = await promisify(execFile)('ansible-inventory', ['--list', '-i', location], {
    cwd: home,
    env: { ...env, ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED: 'true' },
    maxBuffer: 1 << 26,
  });
  const { _meta, all: _all, ...groups } = JSON.parse(stdout);
  const membersOf = (name) => [...(groups[name]?.hosts ?? []), ...(groups[name]?.children ?? []).flatMap(membersOf)];
  const hosts = {};
  for (const group of Object.keys(groups).sort()) {
    for (const name of new Set(membersOf(group))) {
      hosts[name] ??= { groups: [], data: _meta.hostvars[name] ?? {}, conflicts: [] };
      hosts[name].groups.push(group);
    }
  }
  return hosts;
}

async function expectSameAsAnsible(source: string, files: Record<string, string>) {
  const location = inventoryAt(source, files);
  const expected = await hostsInAnsible(location);
  expect(Object.keys(expected)).not.toEqual([]);
  expect(importedHosts(location)).toEqual(expected);
}

const pythonValues = String.raw`1 | -2 | + 3 | 007 | 00 | 0x1F | 0o17 | 0b11 | 1_000 | 1_ | 1.50 | .5 | 5. | 1e3 | 01.5 | 1.2.3 | True
  | TRUE | false | None | Nonesuch | yes | 'a' | "a" 'b' | 'it\'s' | r'a\n' | u'é' | b'a' | 'a\tb\x41\u00e9\101\d' | '''a'b'''
  | 'open | '\x4' | 1,2 | (1) | (1,) | () | [] | [1, 'a', [None],] | [a] | {} | {'a': {'b': 1}} | {1: 2} | 80 # note
  | a # note | #fff | a=b | a b | 1 2 | --1 | -'a' | 2024-01-02 | 10:30 | /a/b | ~ | null | “a” | << | a: b | - a | *a | `;

const yamlValues = `yes | No | ON | off | y | n | True | tRue | ~ | Null | 0644 | 089 | 0o17 | 0x1F | 0b11 | -010 | 1_000 | +1 | 1.10
  | 1. | .5 | -.5 | 1e3 | 1.0e+3 | 1:30 | 0:30 | 1:20.3 | 1.2.3 | 2024-01-02 | 2024-1-2 3:04:05 | 2024-01-02T03:04:05.50Z
  | 2024-01-02 03:04:05 -5 | "yes" | '007' | !!str 1 | !!int "2" | [on, {a: 010}] | {1: a, 010: b} | "a\\r\\n\\e" | “a” | `;

const valuesOf = (list: string) => list.split('|').map((value) => value.trim());

/** Many small inventories in one, as Ansible is slow to start. Few keys and values make them collide. */
function tangledInventory(seed: number) {
  const value = fc.constantFrom(1, 2, 'a', null, [1], {}, { x: 1 }, { y: { z: 2 } });
  const variables = fc.dictionary(fc.constantFrom('p', 'q', 'r'), value, { maxKeys: 2 });
  const group = fc.record({
    inline: variables,
    filed: variables,
    priority: fc.constantFrom(1, 1, 1, 0, 5),
    children: fc.subarray([0, 1, 2, 3, 4], { maxLength: 2 }),
    hosts: fc.subarray([0, 1, 2]),
    letter: fc.constantFrom('a', 'B', 'z'),
  });
  const worlds = fc.sample(fc.tuple(fc.array(group, { minLength: 5, maxLength: 5 }), variables, variables), {
    seed,
    numRuns: 60,
  });
  const tree = { all: { vars: { p: { x: 0, w: 0 }, q: 0 } } };
  const files = { 'group_vars/all.yml': 'q: { x: all }' };
  for (const [n, [groups, inline, filed]] of worlds.entries()) {
    const nameOf = (index) => `${groups[index].letter}${n}_${index}`;
    for (const [index, each] of groups.entries()) {
      tree[nameOf(index)] = {
        vars: { ...each.inline, ansible_group_priority: each.priority },
        hosts: Object.fromEntries(each.hosts.map((host) => [`h${n}-${host}`, host === 0 ? inline : null])),
        children: Object.fromEntries(each.children.filter((child) => child > index).map((c) => [nameOf(c), null])),
      };
      files[`group_vars/${nameOf(index)}.json`] = JSON.stringify(each.filed);
    }
    files[`host_vars/h${n}-0`] = JSON.stringify(filed);
  }
  return { ...files, 'hosts.json': JSON.stringify(tree) };
}

describeWith(['ansible-inventory'], "each host's groups and data are those that ansible-inventory gives", () => {
  test('for an INI file, with every form of value', async () => {
    const values = valuesOf(pythonValues).map((value, n) => `v${n} = ${value}\n`);
    await expectSameAsAnsible('hosts', {
      hosts: `${iniInventory}\n[db:vars]\n${values.join('')}`,
      'group_vars/backend.yml': 'level: backend-file\nusers: [a]',
      'group_vars/all/main.yml': 'domain: filed.test\nusers: [root]\ngroups: [wheel]',
      'group_vars/all/more/z': 'ntp: pool.test',
      'group_vars/all/skipped.txt': 'ntp: no',
      'group_vars/ungrouped.yaml': 'loose: yes',
      'group_vars/db': 'first: 1',
      'group_vars/db.yml': 'second: 2',
      'host_vars/web02.yml': '---\nhttp_port: 1\nlimits: { procs: 3 }\nhttp_port: 2',
      'host_vars/web03.json': '{ "big": 1e3 }',
      'host_vars/web01.yml': '# nothing',
    });
  });

  test('for a folder of YAML and INI files, with every form of value', async () => {
    const values = valuesOf(yamlValues).map((value, n) => `        v${n}: ${value}\n`);
    await expectSameAsAnsible('.', {
      '10-main.yml': `all:
  hosts:
    mail.example.test:
  vars: &defaults
    app: { port: 80, tls: no }
    text: |
      two
      lines
  children:
    web:
      hosts:
        www[01:02].example.test:2200:
          <<: *defaults
          app: { port: 81 }
      vars:
${values.join('')}
    eu-west:
      children: web
      hosts: single
`,
      '20-more': '[eu-west]\nmail.example.test:25 a=1\n[web:vars]\nv0=replaced',
      'sub/30.json': '{ "db": { "hosts": { "db1": { "a": "1" } } } }',
      'skipped.ini': 'ghost',
    });
  });

  test('for tangled groups, priorities and files', async () => {
    await expectSameAsAnsible('hosts.json', tangledInventory(1));
  });
});
