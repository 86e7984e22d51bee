import { openControlPlane } from '@trueup/server/control-plane';
import { newHost } from '@trueup/server/model/host';
import { chunks } from '@trueup/server/store/chunks';
import { expect, test, vi } from 'vitest';
import { numbered } from '../support/scripted-agent.ts';
import { joinReader } from '../support/scripted-reader.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, policy } from '../support/sites.ts';

vi.mock('@trueup/server/control-plane', { spy: true });

/** Straight into the store, ten to a write, since a thousand real connections would take most of a minute. */
async function join(names: string[]) {
  const { store } = await vi.mocked(openControlPlane).mock.results[0].value;
  for (const some of chunks(names, 10)) {
    await store.write(async (tx) => {
      await tx.inventory.setFacts(some.map((host) => ({ host, facts: '{}' })));
      await tx.hosts.edit([], (hosts) => {
        for (const name of some) {
          const host = newHost({ name, labels: {}, enrolment: name, keySerial: 1, publicKey: '' }, 0);
          hosts.markFleetChanged(hosts.add({ ...host, factsDigest: '' }));
        }
      });
    });
  }
}

test('a thousand hosts that join during a round take one more round, and not one each', async () => {
  const server = await startServerInProcess();
  const [lb, other] = [await joinReader(server, 'lb-1'), await joinReader(server, 'lb-2')];
  const site = (soak: string) => ({
    rollout: { canary: 1, batch: '100%', soak, inputs: 'staged' },
    policies: { lb: policy([file('/count', "{{ fleet('web-*') | length }} hosts")], { target: 'lb-*' }) },
  });
  await server.apply(site('0s'));
  await server.apply(site('1h'));
  await join(['web-first']);
  await expect.poll(() => lb.has('/count')).toBe('1 hosts');

  await join(numbered('web', 1000));
  // The shorter soak holds for the open round too.
  await server.apply(site('0s'));

  expect(other.seen['/count']).toEqual(['0 hosts', '1 hosts', '1001 hosts']);
  const completed = await server.events('type=rollout.completed');
  expect(completed.filter(({ message }) => message.includes('inputs'))).toHaveLength(2);
});
