import { reconcileBatch } from '@trueup/server/reconcile/reconcile';
import { expect, onTestFinished, test, vi } from 'vitest';
import { file, policy } from '../support/sites.ts';
import { addresses, lb, stagedSite, startTier } from '../support/staged-tier.ts';

vi.mock('@trueup/server/reconcile/reconcile', { spy: true });

/** The reconciler is busy from the first failure of inputs on, as under a large fleet. The result ends that. */
async function delayGoingBack() {
  const real = await vi.importActual('@trueup/server/reconcile/reconcile');
  let goOn = () => {};
  const free = new Promise<void>((resolve) => {
    goOn = resolve;
  });
  onTestFinished(() => goOn());
  vi.mocked(reconcileBatch).mockImplementation(async (deps) => {
    if ((await deps.store.namespaces.get('default')).staging?.failures.length) await free;
    return real.reconcileBatch(deps);
  });
  return goOn;
}

test("a policy that fails doesn't pass the blame to another that changed on the same reader", async () => {
  const monitor = policy([file('/watched', addresses.replace(' }}', ' | upper }}'))], { target: 'lb-*' });
  const { web, settled, lists, told, inputs } = await startTier(stagedSite({ lb, monitor }));
  const goOn = await delayGoingBack();

  await web.report({ facts: { ip: 'bad' } });
  await expect.poll(() => told('rollout.failed')).toHaveLength(1);
  await expect.poll(async () => (await inputs()).hosts[0].message).toBeDefined();
  goOn();
  await settled();

  expect((await told('rollout.failed')).map(({ data }) => data.policy)).toEqual(['lb']);
  expect([lists(), lists('/watched')]).toEqual([Array(3).fill('a'), Array(3).fill('BAD')]);
});

test.each([
  ['is switched off there', { when: "facts.mode | default('on') == 'on'" }],
  [
    "doesn't compile there",
    { resources: [file('/own', "{{ {'on': 'x'}[facts.mode | default('on')] }}"), ...lb.resources] },
  ],
])('a mended fact is taken up though the policy of the reader that failed %s', async (_, fields) => {
  const { web, lbs, settled, lists, open } = await startTier(stagedSite({ lb: { ...lb, ...fields } }));
  await web.report({ facts: { ip: 'bad' } });
  await settled();
  await lbs[0].setFacts({ mode: 'off' });
  await settled();

  await web.report({ facts: { ip: 'b' } });
  await settled();

  expect([lists().slice(1), await open()]).toEqual([['b', 'b'], []]);
});

test('a round that failed no longer says that its change is kept back once the fact is as before', async () => {
  const { web, settled, inputs, open } = await startTier();
  await web.report({ facts: { ip: 'bad' } });
  await settled();

  await web.report({ facts: { ip: 'a' } });
  await settled();

  expect(await open()).toEqual([]);
  expect(await inputs()).toMatchObject({ state: 'failed', reason: expect.stringContaining('was kept back from lb') });
});
