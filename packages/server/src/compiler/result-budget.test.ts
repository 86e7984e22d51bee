import { hostOf, loaded, requestFor } from '@trueup/language/compile/compiler.fixture';
import { expect, test } from 'vitest';
import { withinRoom } from './result-budget.ts';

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

const requests = names.map((name) => requestFor(name));
const tooLarge = { code: 'batch-too-large' };

test('hosts that are too large together fail no policy, and a body that they share counts once', async () => {
  const within = (batch: number) => withinRoom(compiler, { host: 100_000, batch });
  expect(await within(100_000).compile(requests)).toEqual(await compiler.compile(requests));
  await expect(within(80_000).compile(requests)).rejects.toMatchObject(tooLarge);
  expect(await within(10).compile([requestFor('a')])).toEqual(await compiler.compile([requestFor('a')]));

  const tasks = requests.map((request) => ({ ...request, task: 'large', params: {} }));
  await expect(within(50_000).compileTask(tasks)).rejects.toMatchObject(tooLarge);
  expect(await within(10).compileTask(tasks.slice(2))).toEqual(await compiler.compileTask(tasks.slice(2)));
});

test('a policy counts by the memory that it takes once it is parsed', async () => {
  const folders = '{ type: directory, name: "/{{ item }}", for_each: "{{ range(100) | list }}" }';
  const many = await loaded(`policies: { folders: { target: all, resources: [${folders}] } }`);
  const within = (host: number) => withinRoom(many, { host, batch: host }).compile([requestFor('a')]);
  const [[{ rendered }]] = await within(100_000);

  expect(await within(2 * rendered.body.length)).toMatchObject([
    [{ outcome: 'error', message: expect.stringContaining('has room') }],
  ]);
});

test('where one host alone is too large, its largest policies fail until the rest fit', async () => {
  const outcomes = async (host: number) =>
    (await withinRoom(compiler, { host, batch: host }).compile([requestFor('a')]))[0].map(({ outcome }) => outcome);
  expect(await outcomes(40_000)).toEqual(['rendered', 'error', 'rendered']);
  expect(await outcomes(10_000)).toEqual(['error', 'error', 'rendered']);
});
