import { cpSync, readdirSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { startHost } from './engine.fixture.ts';

const fixtures = path.join(import.meta.dirname, '../../../../test/fixtures/journals');

test.each(readdirSync(fixtures))('an agent carries on from a state folder of %s', async (format) => {
  const host = await startHost();
  host.write('/app.conf', 'managed\n');
  host.write('/ready', '');
  await host.restart(() => cpSync(path.join(fixtures, format), host.stateDir, { recursive: true }));
  await host.engine.checkNow();

  expect(host.engine.epoch()).toBe(7);
  expect(host.engine.agentReport()).toMatchObject({
    catalog: { version: 3 },
    holds: [{ reason: 'incident' }],
    problems: [],
  });
  expect(host.operations()).toEqual([
    'file:/app.conf catalog succeeded',
    'exec:setup catalog succeeded',
    'exec:reload notification failed',
    'exec:reload notification succeeded',
  ]);
  expect(host.read('/setup-ran')).toBeUndefined();

  await host.apply([], { version: 4 });
  expect(host.read('/app.conf')).toBe('original\n');
});
