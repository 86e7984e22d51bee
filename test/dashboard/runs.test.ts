import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { describeWith } from '../support/requirements.ts';
import { button, chromiumProgram, link, panel, shows, textOf, useBrowser } from './browser.fixture.ts';
import { inspect, tour } from './tour.fixture.ts';

const scale = {
  description: 'Sets the number of workers.',
  params: { workers: 'integer', size: { choices: ['small', 'large'], default: 'large' } },
  schedule: { target: 'all', cron: '0 3 29 2 *', params: { workers: 1 } },
  steps: [{ type: 'file', name: '/workers', content: '{{ params.workers + 1 }} {{ params.size }}\n' }],
};

describeWith([chromiumProgram], 'runs in the dashboard', () => {
  const open = useBrowser();

  test('a command and a task are previewed, started and followed, by those who may', async () => {
    const fleet = await startFleet({ hosts: ['web-1', 'web-2', 'web-3'] });
    await fleet.apply({ tasks: { scale } });
    fleet.host('web-3').write('hang', '');
    const page = await open(fleet.config, '/runs');
    const [main, dialog, results] = [page.locator('main'), page.getByRole('dialog'), panel(page, 'Results')];

    await button(page, 'Run a command…').click();
    await dialog.getByLabel('Hosts', { exact: true }).fill('web-*');
    await dialog.getByLabel('Command').fill("printf '<b>text</b>\\033[2J\\n'\nwhile [ -e hang ]; do sleep 0.05; done");
    await inspect(page, 'runs-form');
    await button(dialog, 'Show the hosts').click();
    await shows(dialog, /Run this on 3 hosts\?.*web-1 web-2 web-3/);
    await inspect(page, 'runs-preview');
    expect((await fleet.api.call('GET /runs')).runs).toEqual([]);
    await button(dialog, 'Run on 3 hosts').click();
    await shows(results, /running web-3 succeeded 2 hosts web-1 web-2 stdout <b>text<\/b>\\u001b\[2J$/);
    await inspect(page, 'runs-open');
    await button(page, 'Stop the run…').click();
    await button(dialog, 'Stop the run').click();
    await shows(results, /cancelled web-3/);
    await link(results, 'web-2').click();
    await shows(panel(page, 'Result of web-2'), /Status succeeded Exit code 0 .*<b>text/);
    const address = page.url();

    const openAs = async (terms: object, path: string) =>
      open({ ...fleet.config, token: (await fleet.api.call('POST /tokens', terms)).token }, path);
    const runner = await openAs({ role: 'runner', tasks: ['scale'] }, '/');
    await runner.waitForURL('/tasks');
    await button(runner, 'Run…').click();
    await runner.getByLabel(/^workers/).fill('3');
    expect(await textOf(runner.getByRole('dialog'))()).not.toMatch(/Batches|Timeout/);
    await inspect(runner, 'runs-task-form');
    await button(runner, 'Show the hosts').click();
    await button(runner, 'Run on 3 hosts').click();
    await shows(panel(runner, 'Results'), /succeeded 3 hosts .* changed file:\/workers .*\+4 large/);
    await inspect(runner, 'runs-task');

    const viewer = await openAs({ role: 'viewer' }, '/tasks');
    await shows(viewer.locator('main'), /Sets the number of workers.*0 3 29 2 \*/);
    expect(await viewer.locator('main button').count()).toBe(0);
    await viewer.goto(address);
    await shows(viewer.locator('main'), /may not read what the hosts printed.*Status succeeded/);

    await tour(page, 'runs', {
      list: ['/runs', /task scale .*3 succeeded.*printf .* ↵ while .*2 succeeded 1 cancelled/],
      tasks: ['/tasks', /workers integer, required/],
      host: ['/hosts/web-3/runs', /task scale .*printf/],
      events: ['/events?type=run', /run\.ended.*run\.started/],
    });
    await link(main.locator('table'), 'Run').first().click();
    await shows(results, /file:\/workers/);
  });
});
