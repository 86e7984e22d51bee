import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { describeWith } from '../support/requirements.ts';
import { joinReader } from '../support/scripted-reader.ts';
import { file, policy } from '../support/sites.ts';
import { button, chromiumProgram, link, shows, useBrowser } from './browser.fixture.ts';

describeWith([chromiumProgram], 'draining in the dashboard', () => {
  const open = useBrowser();

  test('a host is drained and undrained from its page, which names the reader that it waits for', async () => {
    const serving = "[{{ fleet('web-*') | rejectattr('draining') | map(attribute='name') | join }}]";
    const server = await startFleet();
    const [lb] = await Promise.all(['lb-1', 'web-1'].map((name) => joinReader(server, name)));
    await server.apply({ policies: { lb: policy([file('/list', serving)], { target: 'lb-*' }) } });
    await lb.disconnect();
    const page = await open(server.config);

    await link(page, 'web-1: converged').click();
    await button(page, 'Drain…').click();
    await button(page, 'Drain').click();
    await shows(page.locator('.notice'), /Draining by admin.* It waits for lb on lb-1: offline/);
    await lb.connect();
    await shows(page.locator('.notice'), /Drained by admin/);

    await page.goBack();
    await shows(page.locator('.notice'), /1 host draining\s*web-1/);
    await link(page, 'web-1: converged, draining').click();
    await button(page, 'Undrain…').click();
    await button(page, 'Undrain').click();
    await expect.poll(() => lb.has('/list')).toBe('[web-1]');
    await page.goBack();
    await link(page, 'web-1: converged').waitFor();
  });
});
