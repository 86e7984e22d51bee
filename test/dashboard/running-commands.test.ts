import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { describeWith } from '../support/requirements.ts';
import { file, siteOf } from '../support/sites.ts';
import { chromiumProgram, link, shows, textOf, useBrowser } from './browser.fixture.ts';

describeWith([chromiumProgram], 'running commands in the dashboard', () => {
  const open = useBrowser();

  test('a command appears with its hosts, stays after a rollback, and goes when it ends', async () => {
    const fleet = await startFleet({ hosts: ['web-1', 'web-2'] });
    await fleet.apply(siteOf(file('/a', '')));
    const page = await open(fleet.config);
    const notices = page.getByRole('status').filter({ hasText: 'exec:migrate is running' });
    await link(page, 'web-1: converged').waitFor();

    for (const host of fleet.hosts()) host.write('/hang', '');
    const command = 'while [ -e hang ]; do sleep 0.05; done # <b>text</b>';
    await fleet.apply(siteOf(file('/a', ''), { type: 'exec', name: 'migrate', command }), '');
    await shows(notices, /running on 2 hosts in app, first started .* web-1.*web-2/);

    await fleet.rollback();
    fleet.host('web-2').remove('/hang');
    await shows(notices, /is running in app, started .* Its change was undone.* <b>text<\/b> web-1$/);
    await link(notices, 'web-1').click();
    await shows(notices, /<b>text<\/b>$/);
    fleet.host('web-1').remove('/hang');
    await expect.poll(textOf(notices)).toBe('');
  });
});
