import { hostOf, loaded, requestFor } from '@trueup/language/compile/compiler.fixture';
import { expect, test } from 'vitest';
import { policiesWithin, tasksWithin } from './result-budget.ts';

const fileOf = (name: string, start: string, size: number) =>
  `[{ type: file, name: /${name}, content: "{{ ${start} ~ 'x' * ${size} }}" }]`;
const site = `policies:
  large: { target: all, resources: ${fileOf('large', 'host.name', 20_000)} }
  shared: { target: all, resources: ${fileOf('shared', "'all'", 30_000)} }
  small: { target: all, resources: ${fileOf('small', 'host.name', 10)} }
tasks: { large: { steps: ${fileOf('large', 'host.name', 20_000)} } }
`;
const names = ['a', 'b', 'c'];
const compiler = await loaded(
  site,
  names.map((name) => hostOf(name)),
);

test('the largest policies fail until the rest fit, and a body that hosts share counts once', async () => {
  const results = await compiler.compile(names.map((name) => requestFor(name)));
  const outcomes = (budget: number) => policiesWithin(budget, results).map((own) => own.map(({ outcome }) => outcome));
  expect(policiesWithin(100_000, results)).toBe(results);
  expect(outcomes(50_000)).toEqual(names.map(() => ['error', 'rendered', 'rendered']));
  expect(outcomes(10_000)).toEqual(names.map(() => ['error', 'error', 'rendered']));
});

test('a task that does not fit fails, and says what to do', async () => {
  const results = await compiler.compileTask(names.map((name) => ({ ...requestFor(name), task: 'large', params: {} })));
  expect(tasksWithin(100_000, results)).toBe(results);
  expect(tasksWithin(50_000, results)).toEqual(names.map(() => ({ error: expect.stringContaining('larger heap') })));
});
