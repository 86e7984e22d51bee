import { systemClock } from '@trueup/shared/clock';
import { expect, onTestFinished, test, vi } from 'vitest';
import { type Fleet, startFleet } from '../support/fleet.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { thisBuild } from '../support/trueup-command.ts';
import { moments, stageFor } from './rollout-moments.fixture.ts';
import { changesTo, checkEverything, reconnecting } from './snapshots.fixture.ts';

const released = ['app-1', 'app-3', 'db-2', 'edge-2'];
const hosts = ['app-1', 'app-2', 'app-3', 'db-1', 'db-2', 'edge-1', 'edge-2'];
const connected = hosts.slice(0, -1);

/** The revision of each policy that each host is assigned. */
async function assignments(fleet: Fleet) {
  return (await Promise.all(hosts.map(fleet.show))).map(({ policies }) =>
    policies.map(({ namespace, policy, revision }) => `${namespace}/${policy} ${revision}`),
  );
}

describeWithEachRelease('rollouts at every moment', (release) => {
  test('stay where they are through an upgrade, and then finish or fail by the new rules', {
    timeout: 600_000,
  }, async () => {
    const fleet = await startFleet({ build: release });
    await Promise.all(hosts.map((name) => fleet.join(name, {}, released.includes(name) ? release : thisBuild)));
    const all = Object.entries(moments).map(([name, moment]) => ({ name, ...moment, stage: stageFor(fleet, name) }));
    const inEach = <Result>(work: (moment: (typeof all)[number]) => Result) => Promise.all(all.map(work));
    await inEach(async ({ name, stage }) => {
      await fleet.api.call('POST /namespaces', { name, grants: [{ name: '*' }] });
      await stage.apply(stage.first);
    });
    await fleet.host('edge-2').stop();
    await expect.poll(() => fleet.show('edge-2')).toMatchObject({ connected: false });
    await inEach(({ reach, stage }) => reach(stage));
    await reconnecting(fleet, connected, () => fleet.server.stop().then(fleet.server.start));
    await inEach(({ afterRestart, stage }) => afterRestart?.(stage));

    const snapshot = async () => {
      await checkEverything(fleet, connected.map(fleet.host));
      return {
        ...(await changesTo(fleet)),
        assignments: await assignments(fleet),
        steps: await inEach(({ stage }) => stage.steps()),
        history: await inEach(async ({ stage }) => (await stage.history()).map(({ reason: _, ...entry }) => entry)),
      };
    };
    const before = await snapshot();
    await reconnecting(fleet, connected, async () => {
      await fleet.server.stop();
      // In this process, so that its clock can be moved into the window.
      await startServerInProcess({ dataDir: fleet.server.dataDir, listen: new URL(fleet.config.url).host });
    });
    // A label has each host's catalog decided again, by today's rules.
    for (const name of hosts) await fleet.api.call(`PATCH /hosts/${name}/labels`, { unread: 'by any policy' });
    await inEach(({ stage, waitsFor }) => waitsFor && stage.until({ waits: { for: waitsFor } }));
    expect(await snapshot()).toEqual(before);

    fleet.host('edge-2').start();
    await inEach(({ finish, stage }) => finish(stage));

    const window = stageFor(fleet, 'closed-window');
    const shift = Date.parse((await window.rollout()).waits.until) - Date.now();
    const clock = vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + shift);
    onTestFinished(() => clock.mockRestore());
    await window.until({ state: 'completed' });
    await window.untilFiles('app', 'two two two');
    expect(await window.steps()).toEqual(['app-1 (canary)', '2 hosts (step 2)']);
  });
});
