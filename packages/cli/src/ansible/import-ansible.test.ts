import { existsSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { mutationsOf } from '@trueup/language/check/mutations.fixture';
import { siteOf, warningsOf } from '@trueup/language/check/site.fixture';
import { TrueupError } from '@trueup/shared/errors';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { importedHosts, iniInventory, inventoryAt } from './import-ansible.fixture.ts';
import { importAnsible } from './import-ansible.ts';

const vault = '!vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  6162';

test('the site reads as a person would write it', () => {
  const hosts = '[web]\nweb-[01:20]\n[eu]\nweb-01 a=no\n[web:vars]\napp={"port": 80}\n[eu:vars]\napp={}\n[db]\n';
  expect(importAnsible(inventoryAt('hosts', { hosts })).text).toBe(`# Imported from an Ansible inventory.

groups:
  db: {}
  eu:
    hosts:
      - web-01
    priority: 10
    data:
      app: !replace {}
  web:
    hosts:
      - "web-[01:20]"
    priority: 20
    data:
      app: !replace
        port: 80
hosts:
  web-01:
    data:
      a: "no"
`);
});

test("what can't be carried over is listed, and no script is run", () => {
  const location = inventoryAt('.', {
    hosts: '[web]\nweb1\nfe80::1\n[a+b]\nweb1',
    'aws_ec2.yml': 'plugin: amazon.aws.aws_ec2',
    'cloud.sh': '#!/bin/sh\ntouch "$0.ran"',
    'group_vars/all.yml': 'password: default\nurl: "http://{{ host }}"\nid: 12345678901234567890\nmode: 0644',
    'group_vars/web/vars.yml': `password: ${vault}\ntoken: ${vault}\nformat: !unsafe "{{ .Id }}"`,
    'group_vars/web/vault.yml': '$ANSIBLE_VAULT;1.1;AES256\n6162',
    'host_vars/gone.yml': 'a: 1',
  });
  const { notes, text } = importAnsible(location);

  expect(notes.map(({ file, line, message }) => `${path.relative(location, file)}:${line ?? ''} ${message}`)).toEqual(
    [
      /^aws_ec2.yml: .*dynamic inventory/,
      /^cloud.sh: .*dynamic inventory/,
      /^hosts:3 The host "fe80::1" was left out/,
      /^group_vars\/all.yml:2 .*"url" holds a template/,
      /^group_vars\/all.yml:3 .*"id" .* only as text/,
      /^group_vars\/all.yml:4 .*"mode" has 0644, which Ansible reads as 420/,
      /^group_vars\/web\/vars.yml:\d+ .*"password" is a vault value/,
      /^group_vars\/web\/vars.yml:\d+ .*"token" is a vault value/,
      /^group_vars\/web\/vault.yml: .*is a vault/,
      /^host_vars\/gone.yml: .*nothing of this name/,
      /The group "a\+b" is now named "a_b"/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  expect(text).toContain('"token" is a vault value');
  expect(warningsOf(text)).toEqual([expect.stringContaining('Data is never rendered')]);
  expect(existsSync(path.join(location, 'cloud.sh.ran'))).toBe(false);
  expect(importedHosts(location).web1.data).toEqual({
    password: null,
    url: 'http://{{ host }}',
    id: '12345678901234567890',
    mode: 420,
    format: '{{ .Id }}',
  });
});

test('a BOM, CRLF, UTF-16 and an ending in capitals change nothing', () => {
  expect(importedHosts(inventoryAt('h.YML', { 'h.YML': 'web: { hosts: a }' })).a.groups).toEqual(['web']);
  const saved = Buffer.from(`\ufeff${iniInventory.replaceAll('\n', '\r\n')}`, 'utf16le');
  expect(importedHosts(inventoryAt('h', { h: saved }))).toEqual(importedHosts(inventoryAt('h', { h: iniInventory })));
});

test.each([
  ['h', '[web]\na b', 'h:2  A variable is written key=value, not "b".'],
  ['h', '[web]\na b="c', 'h:2  This line has a " that nothing closes'],
  ['h', '[web]\n[wbe:vars]\na=1', 'h:2  No section defines the group "wbe". Did you mean "web"?'],
  ['h', '[web:var]', 'Did you mean "vars"?'],
  ['h', '[a:children]\nb\n[b:children]\na', 'Groups contain each other: a -> b -> a.'],
  ['h', 'a[0:999][0:999]', 'h:1  "a[0:999][0:999]" stands for more than'],
  ['h', '#!/bin/sh', 'this is a dynamic inventory'],
  ['h', '', 'holds nothing that can be imported'],
  ['h.yml', 'web:\n\thosts:', 'h.yml:2:1  YAML forbids tabs'],
  ['h.yml', 'web:\n  hosts: [a, b]', 'h.yml:2  "hosts" must be a map'],
])('%s with %j is refused', (name, text, message) => {
  expect(() => importAnsible(inventoryAt(name, { [name]: text }))).toThrow(message);
});

test('a missing inventory and a loop of links are refused', () => {
  const location = inventoryAt('.', { hosts: 'a' });
  expect(() => importAnsible(path.join(location, 'none'))).toThrow("Can't read the inventory");
  symlinkSync('.', path.join(location, 'loop'));
  expect(() => importAnsible(location)).toThrow(TrueupError);
});

const yamlInventory = `all:
  vars: &v { a: [1, { b: 0x1F }], c: "{{ d }}", e: !unsafe f }
  children:
    web: { hosts: { "w[1:3]:22": *v, x: }, vars: { ansible_group_priority: 2 } }
`;

test.each([
  ['hosts', iniInventory],
  ['hosts.yml', yamlInventory],
])('any damage to %s gives a valid site or a refusal', (name, clean) => {
  const location = inventoryAt(name, { [name]: clean });
  const property = fc.property(mutationsOf(clean), (bytes) => {
    writeFileSync(location, bytes);
    try {
      siteOf(importAnsible(location).text);
    } catch (error) {
      expect(error).toBeInstanceOf(TrueupError);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
