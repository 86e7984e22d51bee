import { expect, test } from 'vitest';
import { compileHost, loaded } from '../compile/compiler.fixture.ts';
import { errorsOf, withResources } from './site.fixture.ts';

const forTasks = [expect.stringMatching(/^site\.yaml:\d+.*reboot:now would reboot every host.*for tasks only\.$/)];

test.each(['', ', timeout: 5m', ', on_notify: false', ', only_if_required: no', ', timeout: "{{ host.name }}"'])(
  'a policy may not have { type: reboot, name: now%s }',
  (fields) => expect(errorsOf(withResources(`{ type: reboot, name: now${fields} }`))).toEqual(forTasks),
);

test.each(['on_notify: true', 'only_if_required: yes', 'on_notify: "{{ host.name == 1 }}"'])(
  'a policy may reboot with %s',
  (field) => expect(errorsOf(withResources(`{ type: reboot, name: now, ${field} }`))).toEqual([]),
);

test('a module may have a reboot with no condition only while no policy uses it', () => {
  const modules = `modules:
  inner: { resources: [{ type: reboot, name: now }] }
  outer: { resources: [{ type: module, name: a, use: inner }] }\n`;
  expect(errorsOf(modules)).toEqual([]);
  expect(errorsOf(withResources('{ type: module, name: b, use: outer }') + modules)).toEqual(forTasks);
});

test('a condition that renders to false is an error on that host', async () => {
  const site = withResources('{ type: reboot, name: now, on_notify: "{{ host.name == 1 }}" }');
  expect((await compileHost(await loaded(site)))[0].message).toContain('for tasks only');
});

test('a reboot needs some time', () => {
  const errors = errorsOf(withResources('{ type: reboot, name: now, on_notify: true, timeout: 0s }'));
  expect(errors).toEqual([expect.stringContaining('has no time to come back')]);
});

test("a policy with a reboot needs an agent that has the type, unless the type is the site's own", async () => {
  const typesOf = async (site) => (await compileHost(await loaded(site)))[0].outline.types;
  expect(await typesOf(withResources('{ type: reboot, name: now, on_notify: true }'))).toEqual({ reboot: 1 });
  const own = `${withResources('{ type: reboot, name: now, grace: 5 }')}providers:\n  reboot: { program: reboot.sh }\n`;
  expect(await typesOf({ 'site.yaml': own, 'files/reboot.sh': '#!/bin/sh\n' })).toEqual({ custom: 1 });
});
