import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { writeFiles } from '../support/trueup-command.ts';
import { startWebHosts } from './command-line.fixture.ts';

const slips = `policies:
  base:
    target: all
    resources:
      - { type: package, name: nginx, version: latest, when: false }
      - { type: file, name: /family, content: "{{ facts.os.famly | default('unknown') }}" }
      - { type: file, name: /twelve, when: facts.os.version == 12 }
`;

test('every command that reads a site warns of a version, a fact or a comparison that is a slip', async () => {
  const { trueup, folder, host } = await startWebHosts(['web-1']);
  writeFiles(folder, { 'site.yaml': slips });
  for (const [command, ...flags] of [
    ['validate'],
    ['plan'],
    ['apply', '--yes', '--wait'],
    ['local', '--root', 'root'],
  ]) {
    const { code, stderr } = await trueup.run(command, 'site.yaml', ...flags);
    const said = stderr.replace(/\s+/g, ' ');
    expect(code, said).toBe(0);
    expect(said).toMatch(/site\.yaml:5:\d+ package:nginx has "latest" .* remove "version"/);
    expect(said).toMatch(/site\.yaml:6:\d+ "facts.os.famly" .* Did you mean "facts.os.family"\?/);
    expect(said).toMatch(/site\.yaml:7:\d+ "facts.os.version" is text.* Write "12"/);
  }
  expect(host('web-1').read('/family')).toBe('unknown');
});

test('a site that names its namespace is refused by any other', async () => {
  const { trueup, folder, host, api } = await startWebHosts(['web-1']);
  const policies = 'policies: { base: { target: all, resources: [{ type: file, name: /motd, content: prod }] } }\n';
  const whole = `${policies}namespace: prod\n`;
  writeFiles(folder, { 'one.yaml': whole, 'site/base.yaml': policies, 'site/where.yaml': '\nnamespace: prod\n' });
  await trueup.text('namespace', 'create', 'prod', '--label', 'role=web');
  const message =
    'This site is for the namespace "prod", not "default". Use --namespace prod, or change "namespace" here.';

  for (const [site, file] of Object.entries({ 'one.yaml': 'one.yaml', site: 'site/where.yaml' })) {
    for (const words of [['plan'], ['apply', '--yes']]) {
      const { code, stderr } = await trueup.run(...words, site);
      expect(code).toBe(1);
      expect(stderr.replace(/\s+/g, ' ')).toContain(`${file}:2:1 ${message}`);
    }
    await trueup.text('validate', site);
    await trueup.text('local', site, '--root', 'root');
  }
  expect(readFileSync(`${folder}/root/motd`, 'utf8')).toBe('prod');

  for (const route of ['plans', 'revisions']) {
    const reply = await api.send(`POST /namespaces/default/${route}`, whole, { 'content-type': 'application/yaml' });
    expect(reply).toMatchObject({ status: 422, body: { errors: [{ file: 'site.yaml', line: 2, message }] } });
  }

  // A plan that the right namespace stored can't be taken to another, with or without its site.
  const { id } = await trueup.json('plan', 'site', '--namespace', 'prod');
  for (const site of [[], ['site']]) {
    const refused = await trueup.run('apply', ...site, '--plan', id, '--yes');
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('There is no plan') });
  }
  expect(await api.send(`POST /namespaces/default/revisions?plan=${id}`)).toMatchObject({ status: 404 });
  expect(host('web-1').read('/motd')).toBeUndefined();

  await trueup.text('apply', '--plan', id, '--namespace', 'prod', '--yes', '--wait');
  expect(host('web-1').read('/motd')).toBe('prod');
  await trueup.text('plan', 'site', '--namespace', 'prod', '--detailed-exitcode');
  expect(await trueup.run('plan', 'site')).toMatchObject({ code: 1 });
});
