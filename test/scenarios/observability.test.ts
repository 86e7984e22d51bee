import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { exchange } from '../support/admin-api.ts';
import { joinManyScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { describeOnBothDatabases } from '../support/with-postgres.ts';

describeOnBothDatabases('metrics', () => {
  test('tell how the fleet stands, name no host, and have every series that the example alerts use', async () => {
    const server = await startServerInProcess();
    const [drifting, leaving] = await joinManyScripted(server, ['host-a', 'host-b', 'host-c']);
    const held = { target: 'host-c', requires: ['host.name == ""'], resources: [file('/b', '')] };
    await server.apply({ policies: { ...siteOf(file('/a', '')).policies, held } });
    await leaving.disconnect();
    const { namespace, policy, revision, digest } = drifting.catalog.policies[0];
    const resources = [{ id: 'file:/a', appliedVersion: 2, status: 'drifted' }];
    await drifting.report({
      policies: [{ namespace, policy, revision, digest, appliedVersion: 2, status: 'drifted', resources }],
    });

    const scrape = async () => (await exchange(server.config, '/metrics')).body;
    await expect
      .poll(async () => (await scrape()).split('\n'))
      .toEqual(
        expect.arrayContaining([
          ...['converged', 'drifted', 'blocked'].map((state) => `trueup_hosts{state="${state}"} 1`),
          'trueup_hosts{state="failed"} 0',
          'trueup_hosts_connected 2',
          'trueup_hosts_with_drift 1',
          'trueup_blocked_entries 1',
          'trueup_events_total{type="drift.found"} 1',
          'trueup_gate_duration_seconds_count 1',
        ]),
      );
    for (const name of [
      'trueup_compile_duration_seconds_count',
      'trueup_convergence_duration_seconds_count',
      'process_resident_memory_bytes',
    ]) {
      expect(await server.metric(name)).toBeGreaterThan(0);
    }
    const text = await scrape();
    expect(text).not.toContain('host-');
    const { groups } = parse(
      readFileSync(path.join(import.meta.dirname, '../../examples/prometheus/alerts.yaml'), 'utf8'),
    );
    const used = groups[0].rules.flatMap(({ expr }) => expr.match(/trueup_\w+(\{\w+="[^"]*"\})?/g));
    expect(used.filter((series) => !text.includes(`\n${series}`))).toEqual([]);
  });
});

test('the log tells of connects, applies, rollouts and requests, and holds no token or query', async () => {
  const lines = [];
  const write = (fields, message) => lines.push({ ...fields, message });
  const server = await startServerInProcess({ log: { debug: write, info: write, warn: write, error: write } });
  await joinManyScripted(server, ['web']);
  await server.apply({ ...siteOf(file('/a', '')), rollout: { soak: '0s' } });
  await server.api.send('GET /hosts?token=private');
  await server.api.send('GET /private');

  for (const line of [
    { host: 'web', message: 'A host connected.' },
    { event: 'revision.applied', namespace: 'default' },
    { event: 'rollout.completed' },
    { method: 'POST', route: '/api/v1/namespaces/:namespace/revisions', status: 200 },
    { status: 404 },
  ]) {
    await expect.poll(() => lines).toContainEqual(expect.objectContaining(line));
  }
  expect(JSON.stringify(lines)).not.toMatch(new RegExp(`private|${server.config.token}`));
});
