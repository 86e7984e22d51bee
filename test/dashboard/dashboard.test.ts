import { expect, test, vi } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { startFleet } from '../support/fleet.ts';
import { describeWith } from '../support/requirements.ts';
import { joinManyScripted } from '../support/scripted-agent.ts';
import { file, siteOf } from '../support/sites.ts';
import { createTeam, withToken } from '../support/teams.ts';
import {
  button,
  cellsOf,
  chromiumProgram,
  focusOf,
  link,
  panel,
  shows,
  textOf,
  useBrowser,
} from './browser.fixture.ts';
import { addCopies, fail } from './large-fleet.fixture.ts';
import { shopSite, startShop, troubleShop } from './shop.fixture.ts';
import { inspect, tour } from './tour.fixture.ts';

const allConverged = ['db-1: converged', 'web-1: converged', 'web-2: converged'];

test('the server gives the page to browsers, and problem documents to everyone else', async () => {
  const { config } = await startFleet();
  const asBrowser = (path) => exchange(config, path, { headers: { accept: 'text/html,*/*' } });
  const page = await exchange(config, '/');
  expect(page.headers).toMatchObject({ 'x-content-type-options': 'nosniff', 'cache-control': 'no-cache' });
  expect(page.headers['content-security-policy']).toMatch(/^default-src 'none'; script-src 'self'; style-src 'self';/);
  expect(page.headers['content-security-policy']).toContain("require-trusted-types-for 'script'");
  expect((await asBrowser('/hosts/web-1.example/facts?search=os')).body).toBe(page.body);

  const script = await exchange(config, /\/assets\/script-\w+\.js/.exec(page.body)[0]);
  expect(script.headers['content-type']).toContain('text/javascript');
  expect(script.headers['cache-control']).toContain('immutable');

  const unknown = [
    '/api',
    '/api/v1/nope',
    '/api/v2/hosts',
    '/agent/v1/nope',
    '/assets/gone.js',
    '/assets/..%2F..%2Ftrueup.js',
  ];
  for (const reply of [...(await Promise.all(unknown.map(asBrowser))), await exchange(config, '/healtz')]) {
    expect(reply).toMatchObject({ status: 404, body: { code: 'not-found' } });
  }
});

describeWith([chromiumProgram], 'the dashboard', () => {
  // A browser is many processes, and suffers most on a loaded machine.
  vi.setConfig({ testTimeout: 600_000 });
  const open = useBrowser();

  test('an admin renames a host after a preview, and decommissions the hosts of a label', async () => {
    const server = await startFleet();
    const token = await server.joinToken({ ephemeral: '1h', labels: { rack: '7' } });
    await joinManyScripted(server, ['web-1', 'web-2'], { token });
    await server.apply({ policies: { shop: { target: 'shop-*', resources: [file('/shop', '')] } } });
    const page = await open(server.config, '/hosts/web-1');
    await shows(page.locator('.properties'), 'removed once it has been away for 1h');
    await button(page, 'Rename…').click();
    await page.getByLabel('New name').fill('shop-1');
    await page.keyboard.press('Enter');
    await shows(panel(page, 'What changes'), 'Gains shop file:/shop is added');
    await inspect(page, 'rename');
    await button(page, 'Rename…').click();
    await button(page, 'Rename').click();
    await shows(page.locator('h1'), /^shop-1$/);

    await page.goto('/');
    await link(page, 'Remove hosts').click();
    await page.getByLabel('Labels, as KEY=VALUE').fill('rack=7');
    await page.keyboard.press('Enter');
    await shows(panel(page, 'Hosts to remove'), /shop-1 .*unable to decommission.* web-2/);
    await inspect(page, 'removal');
    await button(page, 'Decommission…').click();
    await button(page, 'Decommission').click();
    await shows(panel(page, 'Decommissioned'), /shop-1 unable.* web-2 unable/);
    await shows(page.locator('main'), 'Removed 2 hosts.');
    expect(await server.status()).toEqual([]);
  });

  test('a link signs in and leaves no token behind, and an empty fleet shows the way to its first host', async () => {
    const fleet = await startFleet();
    const { url, token } = fleet.config;
    const page = await open({ ...fleet.config, token: '' }, '/drift');
    await page.getByLabel('API token').fill('trueup_wrong');
    await page.keyboard.press('Enter');
    await shows(page.getByRole('alert'), 'does not know this API token');
    await inspect(page, 'sign-in');

    await page.goto((await fleet.trueup.text('dashboard')).trim());
    await shows(panel(page, 'Join the first host'), 'trueup-agent install --join TOKEN');
    await inspect(page, 'empty');
    const { entries } = await (await page.context().newCDPSession(page)).send('Page.getNavigationHistory');
    expect(entries.map((entry) => entry.url)).toEqual(['about:blank', `${url}/drift`, `${url}/`]);
    expect(JSON.stringify(await page.context().storageState())).not.toContain(token);

    await fleet.join('web-1');
    await expect.poll(cellsOf(page)).toEqual(['web-1: converged']);
    const otherTab = await page.context().newPage();
    await otherTab.goto('/hosts/web-1');
    await shows(otherTab.locator('.heading'), 'web-1 converged');
    await fleet.api.call('DELETE /hosts/web-1');
    await panel(page, 'Join the first host').waitFor();

    await button(otherTab, 'Sign out').click();
    await page.getByLabel('API token').waitFor();
    expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
    expect(fleet.server.log()).not.toContain(token);
  });

  test('a host whose file is broken turns, says why, and heals', async () => {
    const fleet = await startShop();
    const page = await open(fleet.config);
    await expect.poll(cellsOf(page)).toEqual(allConverged);

    const healed = link(page, 'db-1: converged, just repaired').innerText();
    fleet.host('db-1').write('etc/motd', 'Mine now.\n');
    expect(await healed).toContain('file:/etc/motd');

    // The agent must not see the file gone before the folder is in its place.
    fleet.host('web-1').signal('SIGSTOP');
    fleet.host('web-1').remove('etc/motd');
    fleet.host('web-1').write('etc/motd/in-the-way', '');
    fleet.host('web-1').signal('SIGCONT');
    await expect.poll(cellsOf(page)).toContain('web-1: failed');
    await shows(panel(page, 'Needs attention'), /failed 1 host .*\/etc\/motd is a folder.* web-1/);
    fleet.host('web-1').remove('etc/motd');
    await expect.poll(cellsOf(page)).toEqual(allConverged);
    await shows(panel(page, 'Recent events'), 'web-1 file:/etc/motd had drifted, and was repaired.');

    await link(page, 'web-2: converged').click();
    await button(page, 'Pause…').click();
    await page.getByLabel('Reason').fill('Trying a fix');
    await page.keyboard.press('Enter');
    await shows(page.locator('.notice'), /Hold on the whole host set by admin.* Trying a fix/);
    await expect.poll(async () => (await fleet.host('web-2').command('status')).stdout).toContain('Trying a fix');
    fleet.host('web-2').write('etc/shop.conf', 'name shop.example\nlisten 8080\nworkers 99\n');
    await shows(panel(page, '4 resources'), /drifted file:\/etc\/shop.conf.* -workers 99 \+workers 4/);
    await button(page, 'Resume…').click();
    await button(page, 'Resume').click();
    await shows(page.locator('.heading'), 'web-2 converged');
    await link(page, 'Operations').click();
    await shows(page.locator('.moment').first(), /succeeded file:\/etc\/shop.conf update to repair drift.*-workers 99/);
  });

  test("a host's page says which holds have not arrived, and ends only those that it named", async () => {
    const fleet = await startFleet({ hosts: ['a'] });
    const kim = await withToken(fleet, { name: 'kim', role: 'operator' });
    const pause = (operator, reason) => operator.api.call('POST /hosts/a/pause', { for: '1h', reason });
    await pause(kim, 'A disk');
    await fleet.host('a').stop();
    await expect.poll(fleet.states).toEqual({ a: 'paused offline' });
    await pause(fleet, 'A cable');
    const page = await open(fleet.config, '/hosts/a');
    const notice = (text: string) => page.locator('.notice').filter({ hasText: text }).first();
    await shows(notice('A cable'), /Not yet delivered.* offline.* trueup-agent pause/);

    await notice('A disk').getByRole('button').click();
    await shows(page.getByRole('dialog'), /someone else set: kim .*A disk/);
    await button(page, 'End this hold').click();
    await shows(notice('A disk'), 'The resume is not yet delivered');

    await button(page, 'Resume…').click();
    await pause(kim, 'Meanwhile');
    await button(page, 'Resume').click();
    await expect.poll(async () => (await fleet.show('a')).holds).toMatchObject([{ reason: 'Meanwhile' }]);
  });

  test("the fleet's view follows the holds of an offline host, whose state they leave as it is", async () => {
    const fleet = await startFleet({ hosts: ['a'] });
    await fleet.host('a').stop();
    await expect.poll(fleet.states).toEqual({ a: 'converged offline' });
    await fleet.api.call('POST /hosts/a/pause', { for: '1h' });
    const page = await open(fleet.config);
    await shows(panel(page, 'Needs attention'), 'A hold is not yet delivered');

    await fleet.api.call('POST /hosts/a/resume', {});
    await shows(panel(page, 'Needs attention'), 'has not reported on its latest catalog');
  });

  test('a plan shows what it removes and gives up before its other changes', async () => {
    const fleet = await startFleet({ hosts: ['a'] });
    fleet.host('a').write('/conf.d/stray', '');
    const old = { target: 'all', resources: [file('/made', 'ours\n', { on_remove: 'revert' }), file('/kept', '')] };
    await fleet.apply({ policies: { old } });
    const { id } = await fleet.plan(siteOf(file('/new', 'new\n'), { type: 'directory', name: '/conf.d', purge: true }));

    const page = await open(fleet.config, `/plans/${id}`);
    await shows(
      page.locator('main'),
      /2 removals, 1 resource no longer managed Policy old leaves 1 host.*delete file:\/made.*Removes \/conf.d\/stray.*unmanaged file:\/kept.*create file:\/new/,
    );
    await inspect(page, 'plan-with-removals');
  });

  test('a failed rollout leads to its cause, and only an operator can steer one', async () => {
    const fleet = await startShop();
    const tokenOf = async (role) => (await fleet.api.call('POST /tokens', { role, name: `on-call-${role}` })).token;
    const page = await open({ ...fleet.config, token: await tokenOf('operator') });
    await expect.poll(cellsOf(page)).toEqual(allConverged);

    await fleet.apply(shopSite({ workers: 'many' }), '');
    await link(page, 'Revision 2 was rolled back').click();
    await shows(panel(page, 'Where it failed'), /web-1 .*workers is not a number/);
    await shows(panel(page, 'Steps'), /Step 1: canary.* web-1 failed.* Not reached 1 waiting web-2/);
    await link(page, 'What changed in the site').click();
    await shows(page.locator('main'), /inventory.yaml.* \+ data: \{ shop: \{ workers: many/);
    await link(page, 'Plan').click();
    await shows(panel(page, 'Changes'), /2 hosts web-1 web-2 update file:\/etc\/shop.conf.*-workers 4 \+workers many/);
    await expect.poll(fleet.states).toMatchObject({ 'web-1': 'converged' });

    const { rollout } = await fleet.apply(shopSite({ workers: '8', rollout: '{ canary: 1, soak: 1h }' }), '');
    await page.goto(`/rollouts/${rollout}`);
    await shows(
      panel(page, 'Steps'),
      /Step 1: canary the soak ends in .* web-1 healthy Canary for shop: web-1 Still to come.* web-2/,
    );
    await inspect(page, 'running');
    const viewer = await open({ ...fleet.config, token: await tokenOf('viewer') }, `/rollouts/${rollout}/plan`);
    await shows(viewer.locator('main'), /Revision 3 running.*needs the operator role/);
    expect(await viewer.locator('main button').count()).toBe(0);
    await link(viewer, 'Audit').click();
    await shows(viewer.locator('main'), 'needs the admin role');

    await button(page, 'Abort…').click();
    await inspect(page, 'confirmation');
    await page.keyboard.press('Enter');
    await page.getByRole('dialog').waitFor({ state: 'detached' });
    expect((await fleet.rollout()).state).toBe('running');
    for (const [move, state] of Object.entries({
      Pause: 'paused',
      Resume: 'running',
      Abort: 'aborted',
      'Roll back': 'rolled back',
    })) {
      await button(page, `${move}…`).click();
      if (move === 'Roll back') await page.getByLabel('Reason').fill('Too many workers');
      await button(page, move).click();
      await shows(page.locator('.heading .note'), state);
    }
    expect((await fleet.history())[0]).toMatchObject({ author: 'on-call-operator', message: 'Too many workers' });
    await expect.poll(() => fleet.host('web-1').read('etc/shop.conf')).toContain('workers 4');

    await fleet.api.call('DELETE /tokens/on-call-viewer');
    await shows(viewer.getByRole('alert'), 'does not know this API token');
  });

  test("a team's token shows its own hosts and namespace alone", async () => {
    const fleet = await startFleet({ hosts: { 'shop-1': { shop: 'yes' }, 'other-1': {} } });
    const team = await createTeam(fleet, 'shop');
    await fleet.apply({ policies: { hidden: { target: 'all', resources: [file('/hidden', '')] } } });
    await team.apply(siteOf(file('/a', '')), 'wait&message=For+the+shop');
    const page = await open(team.config);
    await expect.poll(cellsOf(page)).toEqual(['shop-1: converged']);
    await expect
      .poll(() => page.getByLabel('Policy').locator('option').allTextContents())
      .toEqual(['Any policy', 'shop/app']);
    await link(page, 'Revisions').click();
    await shows(page.locator('main'), 'For the shop');

    await page.goto(`/revisions#token=${fleet.config.token}`);
    await page.getByLabel('Namespace').selectOption('shop');
    await link(page, 'Compare 0 → 1').and(page.locator('[href*="namespace=shop"]')).click();
    await shows(page.locator('main'), /Revision 1 of shop.*"\/a"/);
  });

  test('a confirmation that a newer change has overtaken changes nothing', async () => {
    const fleet = await startFleet();
    const site = (content) => siteOf(file('/a', content));
    const page = await open(fleet.config, `/rollouts/${(await fleet.apply(site('1'))).rollout}`);
    await button(page, 'Roll back…').click();
    // What the page knows is made stale by holding back its news.
    await page.route('**/api/v1/namespaces/default/rollout?*', () => {});
    await page.getByLabel('Reason').fill('Meant for the first');
    await fleet.apply(site('2'));
    await button(page, 'Roll back').click();
    await shows(page.getByRole('dialog'), 'A newer change has been made since.');
    expect((await fleet.history()).map(({ kind }) => kind)).toEqual(['apply', 'apply']);
  });

  test('what hosts and sites write stays text, and a lost server is announced', async () => {
    const markup = '<img src=/x onerror=alert(1)><script>alert(2)</script>';
    const fleet = await startFleet({ hosts: { 'web-1': { note: markup, constructor: 'x' } } });
    const host = fleet.host('web-1');
    const resources = [
      file(`/etc/<img src=x>${'w'.repeat(200)}`, `${markup}\u202e\n`),
      { type: 'exec', name: 'shout', command: ['sh', '-c', 'echo "$0"; exit 1', markup] },
    ];
    host.setFacts({ motto: markup });
    const site = { data: { markup }, policies: { app: { target: 'all', resources } }, outputs: { markup } };
    await fleet.tryApply(site, `wait&message=${encodeURIComponent(markup)}`);

    const page = await open(fleet.config);
    const views = [
      '/',
      '/hosts/web-1',
      '/hosts/web-1/operations',
      '/hosts/web-1/values',
      '/hosts/web-1/facts?search=motto',
      '/revisions',
      '/revisions/1',
      '/outputs',
      '/events',
      '/audit',
      `/hosts/${encodeURIComponent(markup)}`,
      '/rollouts/1/plan',
    ];
    for (const [index, address] of views.entries()) {
      await page.goto(address);
      await shows(page.locator('main'), markup);
      expect(await page.locator('body img, body script').count()).toBe(0);
      await inspect(page, `hostile-${index}`);
    }
    await shows(page.locator('.diff'), '</script>\\u202e');

    await link(page, 'Fleet').click();
    await expect.poll(cellsOf(page)).toEqual(['web-1: failed']);
    await fleet.server.kill();
    await shows(page.locator('.lost'), 'Lost the server.');
    expect(await cellsOf(page)()).toEqual(['web-1: failed']);
    await inspect(page, 'lost');
    await host.kill();
    await fleet.server.start();
    await expect.poll(cellsOf(page)).toEqual(['web-1: failed, offline']);
    expect(await textOf(page.locator('.lost'))()).toBe('');
  });

  test('every view works from its address, by keyboard and on a phone, with 3 hosts and with 10,000', async () => {
    const fleet = await startShop();
    await troubleShop(fleet);
    const page = await open(fleet.config);
    await tour(page, 'small', {
      fleet: ['/', /3 hosts, 3 connected.*Revision 3 was rolled back.*replica: .*replica_disk/],
      host: [
        '/hosts/web-2?resource=file:/etc/shop.conf',
        /Tracing slow.*-PermitRootLogin yes.*Written at site.yaml:\d+/,
      ],
      operations: ['/hosts/web-1/operations', /-Back in five minutes.*\+workers many/],
      values: ['/hosts/web-1/values', /shop.workers 4 .*web.*inventory.yaml:6.* overrides 2 from/],
      facts: ['/hosts/web-1/facts', /memory.total \d+/],
      drift: ['/drift', /1 repair.*file:\/etc\/ssh\/sshd_config ssh 1 host web-2/],
      blocked: ['/blocked', /A requirement does not hold 1 host replica.* db-1/],
      history: ['/revisions', /Rollback to revision 2 current.*Revision 3 rolled back.*Open the shop/],
      revision: ['/revisions/3?from=1', /2 files.*inventory.yaml.*replica.yaml/],
      rollout: ['/rollouts/3', /Where it failed.*workers is not a number/],
      rollback: ['/rollouts/4', /All hosts at once/],
      plan: [`/plans/${(await fleet.history())[1].plan}`, /2 hosts web-1 web-2/],
      outputs: ['/outputs', /\["web-1","web-2"\]/],
      events: ['/events', /drift.repaired web-1/],
      audit: ['/audit', /admin succeeded POST \/hosts\/web-2\/pause.*Tracing slow/],
      reference: ['/reference?route=getHosts', /GET \/hosts List hosts.*KEY=VALUE.*nextCursor\?: string/],
    });

    await page.goto('/');
    await expect.poll(cellsOf(page)).toHaveLength(3);
    await page.keyboard.press('Tab');
    expect(await focusOf(page)()).toBe('Skip to content');
    await page.keyboard.press('/');
    await page.keyboard.type('web');
    await expect.poll(cellsOf(page)).toEqual(['web-1: converged', 'web-2: drifted']);
    await expect.poll(() => page.keyboard.press('Tab').then(focusOf(page))).toBe('web-1: converged');
    await page.keyboard.press('ArrowRight');
    await page.keyboard.press('Enter');
    await expect.poll(() => page.title()).toBe('web-2 · Trueup');
    expect(await page.evaluate(() => document.activeElement.tagName)).toBe('MAIN');
    await page.goBack();
    await button(page, '1 drifted').click();
    await page.getByLabel('Policy').selectOption('shop');
    await page.getByLabel('Label', { exact: true }).selectOption('region=us');
    expect(new URL(page.url()).search).toBe('?search=web&state=drifted&policy=default%2Fshop&label=region%3Dus');
    await page.goto('/?policy=shop&label=region=eu');
    await expect.poll(cellsOf(page)).toEqual(['web-1: converged']);

    const copies = await addCopies(fleet.server.dataDir, 'web-1', 9997);
    await copies.joinRollout(3);
    await tour(page, 'large', {
      drift: ['/drift', /flapping file:\/etc\/motd base 4 hosts.*sshd_config ssh 59 hosts/],
      blocked: ['/blocked', /shop revision 2 1\d\d hosts/],
      rollout: ['/rollouts/3', /Step 3 994 healthy 6 failed/],
      grouped: ['/?group=role&label=region=eu', /role=api 667 hosts/],
      fleet: ['/', /10,000 hosts, 9,960 connected.*failed 21 hosts .*file:\/etc\/shop.conf: No space left/],
    });
    const cells = page.locator('.cells a');
    expect(await cells.count()).toBe(10_000);
    await cells.first().focus();
    await page.keyboard.press('End');
    await shows(page.locator('.tooltip'), /web-2 drifted .*sshd_config/);

    await page.evaluate(() => {
      window.redrawn = new Set();
      const note = (records) => records.map(({ target }) => window.redrawn.add(target));
      new MutationObserver(note).observe(document.querySelector('.cells'), {
        attributes: true,
        childList: true,
        subtree: true,
      });
    });
    await copies.edit(copies.names.slice(1000, 1005), (host) => fail(host, 'The disk is gone.'));
    await shows(
      page.locator('.fleet > :first-child'),
      /failed 5 hosts .*file:\/etc\/shop.conf: The disk is gone. api-1000/,
    );
    expect(await page.evaluate(() => window.redrawn.size)).toBe(5);
  });
});
