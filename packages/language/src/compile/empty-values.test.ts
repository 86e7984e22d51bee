import { expect, onTestFinished, test } from 'vitest';
import { revisionFiles } from '../site/revision-files.ts';
import { createCompiler } from './create-compiler.ts';

/** How a policy of this one resource fares at a level. */
async function outcomeOf(resource: object, level: number) {
  const site = { data: { empty: '', nothing: null }, policies: { app: { target: 'all', resources: [resource] } } };
  const files = revisionFiles(
    new Map([['site.json', { bytes: Buffer.from(JSON.stringify(site)), executable: false }]]),
  );
  const compiler = createCompiler({ saltKey: 'test' });
  onTestFinished(() => compiler.close());
  if ('errors' in (await compiler.load('site', 'default', files, level))) return 'invalid';
  await compiler.updateFleet([{ name: 'a', labels: {}, facts: {}, namespaces: ['default'] }], []);
  const [[policy]] = await compiler.compile([{ site: 'site', host: 'a', store: {}, secrets: {} }]);
  return policy.outcome;
}

const line = { type: 'line', name: 'x', path: '/f' };
const purged = { type: 'directory', purge: true };

test.each([
  [{ ...line, match: '', line: 'x' }, 'rendered', 'invalid'],
  [{ ...line, match: '', line: '{{ host.name }}' }, 'rendered', 'invalid'],
  [{ ...line, line: '', state: 'absent' }, 'rendered', 'invalid'],
  [{ ...line, match: '(', line: '{{ host.name }}' }, 'invalid', 'invalid'],
  [{ ...line, match: '{{ data.empty }}', line: 'x' }, 'error', 'error'],
  [{ ...line, line: '{{ data.empty }}', state: 'absent' }, 'error', 'error'],
  [{ ...line, match: '^a', line: '{{ data.empty }}' }, 'rendered', 'error'],
  [{ ...purged, name: '/srv/{{ data.empty }}' }, 'rendered', 'error'],
  [{ ...purged, name: '/srv/{{ data.nothing }}/logs' }, 'rendered', 'error'],
  [{ ...purged, name: '/srv/{{ data.empty }}{{ data.empty }}' }, 'rendered', 'error'],
  [{ ...purged, name: '/srv/{{ data.empty }}{{ host.name }}' }, 'rendered', 'rendered'],
  [{ ...purged, name: '/srv/{{ "}}" }}' }, 'rendered', 'rendered'],
  [{ ...purged, name: '/srv/{{ data.empty }}', when: 'data.empty != ""' }, 'rendered', 'rendered'],
  [{ type: 'directory', name: '/srv/{{ data.empty }}' }, 'rendered', 'rendered'],
])('%j is %s at the first level, and %s at the second', async (resource, first, second) => {
  expect([await outcomeOf(resource, 1), await outcomeOf(resource, 2)]).toEqual([first, second]);
});
