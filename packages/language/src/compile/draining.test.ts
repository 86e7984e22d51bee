import { expect, test } from 'vitest';
import { bodyOf, compileHost, filesOf, hostOf } from './compiler.fixture.ts';
import { createCompiler } from './create-compiler.ts';

/** Gives what host `a` renders while some hosts drain, and whose `draining` that may have read. */
async function rendererOf(content: string, level?: number) {
  const compiler = createCompiler({ saltKey: 'key' });
  const site = {
    policies: { p: { target: 'all', resources: [{ type: 'file', name: '/f', content: `${content}.` }] } },
  };
  const result = await compiler.load('s', 'default', filesOf(JSON.stringify(site)), level);
  expect(result).toMatchObject({ warnings: [], summary: {} });
  await compiler.updateFleet([hostOf('a'), hostOf('b')], []);
  return async (...draining: string[]) => {
    const [compiled] = await compileHost(compiler, 'a', { draining });
    return [bodyOf(compiled).resources[0]?.spec.content, compiled?.reads.draining];
  };
}

test.each([
  ['{{ host.draining }}', 'own'],
  ['{{ host | to_json }}', 'own'],
  ["{{ fleet('all') | to_json }}", 'fleet'],
  ["{{ fleet('all')[0] | to_json }}", 'fleet'],
  ["{{ (fleet('all') | first).draining }}", 'fleet'],
  ["{{ fleet('all')[0]['drain' ~ 'ing'] }}", 'fleet'],
  ["{{ fleet('all') | selectattr('draining') | list | length }}", 'fleet'],
  ["{{ fleet('all') | sort(attribute='draining') | map(attribute='name') | join }}", 'fleet'],
  ["{{ fleet('all') | map('to_json') | map('length') | sum }}", 'fleet'],
  ["{% for each in fleet('all') if not each.draining %}{{ each.name }}{% endfor %}", 'fleet'],
  ["{% set all = fleet('all') %}{{ all[0].draining }}", 'fleet'],
])('%s follows draining, and says so', async (content, read) => {
  const render = await rendererOf(content);
  const [before, during, after] = [await render(), await render('a'), await render()];
  expect(during[0]).not.toBe(before[0]);
  expect([before[1], during[1], after]).toEqual([read, read, before]);
});

test.each([
  '{{ host.name }}',
  "{{ fleet('all') | length }}",
  "{{ fleet('all')[0].name }}",
  "{{ fleet('all') | selectattr('name', 'defined') | sort(attribute='name') | map(attribute='name') | join }}",
  "{% for each in fleet('all') %}{{ each.name }}{% endfor %}",
])('%s is known not to read it', async (content) => {
  const render = await rendererOf(content);
  expect(await render('a')).toEqual([(await render())[0], undefined]);
});

test('at the first level, a whole host is printed as it was before hosts could drain', async () => {
  const render = await rendererOf("{{ host | to_json }} {{ fleet('all') | to_json }}", 1);
  const [text, read] = await render('a');
  expect([text, read]).toEqual([(await render())[0], undefined]);
  expect(text).toContain('"groups"');
  expect(text).not.toContain('draining');
});
