import { expect, test } from 'vitest';
import { startServerProcess } from '../support/fleet.ts';
import { operatorOf } from '../support/operator.ts';
import { describeWith } from '../support/requirements.ts';
import { closedWindow, policy, startRolloutFleet } from '../support/rollout-fleet.ts';
import { joinScripted } from '../support/scripted-agent.ts';
import { joinReader } from '../support/scripted-reader.ts';
import { file } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { button, chromiumProgram, link, panel, shows, textOf, useBrowser } from './browser.fixture.ts';
import { inspect } from './tour.fixture.ts';

const app = (content) => ({ app: policy('all', content) });
const inZone = (zone) => ({ labels: { zone } });
const buttonsOf = (within) => () => within.getByRole('button', { name: /^[A-Z].*…$/ }).allInnerTexts();

async function press(page, move) {
  await button(page, `${move}…`).click();
  await button(page, move).click();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
}

/** Only a built server has the dashboard's files. */
const startServer = async () => operatorOf((await startServerProcess(temporaryFolder())).config);

async function start() {
  const server = await startServer();
  const fleet = await startRolloutFleet({ 'web-1': inZone('a'), 'web-2': inZone('a'), 'web-3': inZone('b') }, server);
  await fleet.apply(app('one'));
  return fleet;
}

/** Two readers, with a policy for each of these facts of web-1. */
async function startReaders(facts: string[], rollout = {}) {
  const server = await startServer();
  const readers = [await joinReader(server, 'lb-1'), await joinReader(server, 'lb-2')];
  const web = await joinScripted(server, 'web-1', { facts: Object.fromEntries(facts.map((fact) => [fact, 'a'])) });
  const reading = (fact) => file(`/${fact}`, `{{ fleet('web-*') | map(attribute='facts.${fact}') | join }}`);
  const policies = Object.fromEntries(facts.map((fact) => [fact, { target: 'lb-*', resources: [reading(fact)] }]));
  await server.apply({ rollout: { inputs: 'staged', soak: '0s' }, policies });
  if (Object.keys(rollout).length > 0) await server.apply({ rollout: { inputs: 'staged', ...rollout }, policies });
  return { server, readers, web, have: (fact) => () => readers.map((reader) => reader.has(`/${fact}`)) };
}

describeWith([chromiumProgram], 'rollouts in the dashboard', () => {
  const open = useBrowser();

  test('a limited rollout is named on every view as it opens, and is promoted from its own', async () => {
    const fleet = await start();
    const page = await open(fleet.server.config);
    const main = page.locator('main');
    await link(page, 'web-1: converged').waitFor();
    await fleet.apply(app('two'), { canary: 1, spread: 'zone' }, 'wait&limit=web-2');

    const waiting = /revision 2 is waiting after step 1 \(canary\).*limited to web-2.*promote.* Waiting: web-1 web-3/;
    await shows(main, waiting);
    await inspect(page, 'limited-fleet');
    await link(page, 'web-2: converged').click();
    await shows(main, /Waiting: web-1 web-3 This host is healthy in step 1, as the canary for app/);
    await inspect(page, 'limited-host');
    await link(page, 'Revisions').click();
    await shows(main, waiting);
    await link(page, /^The rollout of revision 2/).click();
    await shows(panel(page, 'Steps'), /Step 1: canary .*Canary for app: web-2 Still to come/);
    await inspect(page, 'limited-rollout');
    await link(page, 'Plan').click();
    await shows(main, 'Limited to web-2: the other hosts were not previewed.');
    await shows(
      panel(page, 'Planned steps'),
      /Step 1 zone=a .*Canary for app: web-2 Step 2 after a promotion zone=a .*web-1 Step 3 zone=b .*web-3/,
    );
    await inspect(page, 'limited-plan');

    expect(await buttonsOf(main)()).toEqual(['Promote…', 'Pause…', 'Abort…', 'Roll back…']);
    await press(page, 'Promote');
    await expect.poll(buttonsOf(main)).toEqual(['Roll back…']);
    expect(fleet.have('app')).toBe('two two two');

    await fleet.apply(app('three'), { windows: closedWindow() }, '');
    await page.goto('/rollouts/3');
    await shows(main, /maintenance window. The next one opens at .* \(in [23] d\)/);
    expect(await buttonsOf(main)()).toEqual(['Pause…', 'Abort…', 'Roll back…']);
    await link(page, 'Fleet').click();
    await shows(main, /revision 3 is waiting .*The next one opens/);
    await fleet.steer('abort');
    await expect.poll(textOf(main)).not.toMatch('is waiting');
  });

  test('a catch-up is steered on the view of its rollout, which keeps what happened once it is old', async () => {
    const fleet = await start();
    await fleet.takeOffline('web-3');
    await fleet.apply(app('two'), { canary: 1 });
    const page = await open(fleet.server.config, '/rollouts/2');
    const catchUp = panel(page, 'The catch-up with revision 2');
    await shows(page.locator('.heading .note'), 'completed Still open: the catch-up with revision 2');
    await shows(catchUp, /offline, paused or blocked.* Still to come 1 waiting web-3/);
    expect(await buttonsOf(catchUp)()).toEqual(['Pause…', 'Abort…']);
    await press(page, 'Pause');
    await shows(catchUp, 'Paused by');
    await press(page, 'Resume');

    fleet.host('web-3').statusOf = ({ revision }) => (revision === 2 ? 'failed' : 'converged');
    await fleet.bringBack('web-3');
    await shows(panel(page, 'Late hosts that failed'), 'failed web-3');
    await expect.poll(buttonsOf(catchUp)).toEqual(['Resume…', 'Abort…']);
    await inspect(page, 'catch-up');
    const live = await textOf(page.locator('main'))();
    await page.reload();
    await expect.poll(textOf(page.locator('main'))).toBe(live);
    await press(page, 'Abort');
    await expect.poll(fleet.catchUp).toMatchObject({ state: 'aborted' });

    await page.goto('/rollouts/1');
    await shows(panel(page, 'All hosts at once'), /3 converged It affected 3 hosts.*when the next change began/);
    expect(await buttonsOf(page.locator('main'))()).toEqual([]);
  });

  test('inputs that are kept back lead from the fleet to their cause, and can be tried again', async () => {
    const { server, readers, web, have } = await startReaders(['ip']);
    const page = await open(server.config);
    await web.report({ facts: { ip: 'bad' } });

    await link(page, 'The change of inputs is kept back').click();
    const inputs = panel(page, 'The change of inputs');
    await shows(inputs, /inputs kept back .*web-1 changed \(facts.ip\).* Readers that failed failed lb-1/);
    expect(await buttonsOf(inputs)()).toEqual(['Resume…', 'Promote without a canary…']);
    await inspect(page, 'inputs');
    for (const reader of readers) reader.rejects = () => false;
    await press(page, 'Resume');
    await shows(inputs, /^The change of inputs completed/);
    expect(have('ip')()).toEqual(['bad', 'bad']);
  });

  test("a round's soak is ended, and what is kept back beside it is let through, each by its own button", async () => {
    const { server, web, have } = await startReaders(['ip', 'port'], { soak: '1h' });
    const page = await open(server.config, '/rollouts/2');
    const [round, keptBack] = [panel(page, 'The change of inputs'), panel(page, 'Other inputs that are kept back')];
    await web.report({ facts: { ip: 'bad', port: 'a' } });
    await shows(round, 'kept back from ip');
    await web.report({ facts: { ip: 'bad', port: 'b' } });

    await expect.poll(buttonsOf(round)).toEqual(['Promote…', 'Pause…', 'Abort…']);
    expect(await buttonsOf(keptBack)()).toEqual(['Resume…', 'Promote without a canary…']);
    await inspect(page, 'inputs-beside-round');
    await press(page, 'Promote');
    await expect.poll(have('port')).toEqual(['b', 'b']);
    expect(have('ip')()).toEqual(['a', 'a']);

    // The API's resume would now mean the round.
    await press(page, 'Pause');
    await expect.poll(buttonsOf(keptBack)).toEqual(['Promote without a canary…']);
    await button(page, 'Promote without a canary…').click();
    await shows(page.getByRole('dialog'), /to all of their readers at once\?.*does not go back.*kept back from ip/);
    await inspect(page, 'inputs-forced');
    await button(page, 'Promote without a canary').click();
    await expect.poll(have('ip')).toEqual(['bad', 'bad']);
    await expect.poll(buttonsOf(page.locator('main'))).toEqual(['Roll back…', 'Resume…', 'Abort…']);
  });

  test('inputs with no canary can be let through, but not one that fails while the question is open', async () => {
    const { server, readers, web, have } = await startReaders(['ip']);
    const page = await open(server.config, '/rollouts/1');
    const inputs = panel(page, 'The change of inputs');
    const whileHeld = async (ip) => {
      for (const { name } of readers) await server.api.call(`POST /hosts/${name}/pause`, { for: '1h' });
      await web.report({ facts: { ip } });
      await expect.poll(buttonsOf(inputs)).toEqual(['Pause…', 'Abort…', 'Promote without a canary…']);
    };
    const release = () => Promise.all(readers.map(({ name }) => server.api.call(`POST /hosts/${name}/resume`, {})));
    await whileHeld('b');
    await press(page, 'Promote without a canary');
    await expect.poll(have('ip')).toEqual(['b', 'b']);
    await shows(inputs, /^The change of inputs completed/);

    await whileHeld('bad');
    await button(page, 'Promote without a canary…').click();
    await shows(page.getByRole('dialog'), /that have no canary .* They wait for 2 readers/);
    // The view reads this first, so it stays as it is.
    await page.route('**/revisions?*', () => {});
    await release();
    await expect.poll(() => server.events('type=rollout.failed')).toHaveLength(1);
    await button(page, 'Promote without a canary').click();
    await shows(page.getByRole('dialog'), 'The inputs that wait are no longer these.');
    expect(readers.filter(({ seen }) => seen['/ip'].includes('bad'))).toHaveLength(1);
  });

  test('a confirmation for a rollout does not steer the catch-up that has followed it', async () => {
    const fleet = await start();
    await fleet.takeOffline('web-3');
    await fleet.apply(app('two'), { canary: 1, promote: 'manual' });
    const page = await open(fleet.server.config, '/rollouts/2');
    await button(page, 'Abort…').click();
    // The view reads this last, so it stays as it is.
    await page.route('**/api/v1/rollouts', () => {});
    await fleet.steer('promote');
    await expect.poll(fleet.open).toMatchObject([{ kind: 'catch-up' }]);
    await button(page, 'Abort').click();
    await shows(page.getByRole('dialog'), 'The rollout has moved on since.');
    expect(await fleet.catchUp()).toMatchObject({ state: 'running' });
  });
});
