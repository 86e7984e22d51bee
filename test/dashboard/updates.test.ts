import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { describeWith } from '../support/requirements.ts';
import { joinManyScripted, joinScripted, reportUpdates } from '../support/scripted-agent.ts';
import { cellsOf, chromiumProgram, link, panel, shows, useBrowser } from './browser.fixture.ts';

describeWith([chromiumProgram], 'pending updates', () => {
  const open = useBrowser();

  test('the dashboard and the command line find the same hosts, and name the one that has not said', async () => {
    const server = await startFleet();
    await joinManyScripted(server, ['silent']);
    const packages = [{ name: '<b>openssl</b>', installed: '3.0.1', candidate: '3.0.2', security: true }];
    const reboot = { rebootRequired: true, rebootReason: '/run/reboot-required exists.' };
    await reportUpdates(await joinScripted(server, 'exposed'), {
      count: 7,
      security: 1,
      packages,
      listsDate: Date.now() - 5e6,
      ...reboot,
    });
    await reportUpdates(await joinScripted(server, 'patched'), { count: 0, security: 0 });

    const page = await open(server.config);
    await page.getByLabel('Updates').selectOption('security');
    await shows(panel(page, 'Updates'), /exposed 7 1 .* required$/);
    await shows(page.getByRole('status').filter({ hasText: 'Not searched' }), /1 host silent$/);
    await expect.poll(cellsOf(page)).toEqual([expect.stringMatching(/^exposed/)]);
    await link(panel(page, 'Updates'), 'exposed').click();
    await shows(page.getByRole('main'), /reboot-required exists.* <b>openssl<\/b> 3.0.1 3.0.2 security And 6 more/);

    const { trueup } = server;
    const { stdout, stderr } = await trueup.run('hosts', 'list', '--security-updates', '--reboot-required');
    expect(stdout).toMatch(/UPDATES +SECURITY +LISTS +REBOOT\nexposed .* 7 +1 .* required\n\n/);
    expect(stderr).toContain('1 host (silent)');
    expect(await trueup.text('hosts', 'show', 'exposed', '--updates')).toMatch(/3.0.1 +3.0.2 +yes\n +and 6 more/);
  });
});
