import path from 'node:path';
import { expect, test } from 'vitest';
import { file, policy } from '../support/sites.ts';
import { stagedSite, startTier } from '../support/staged-tier.ts';
import { trueupIn } from '../support/trueup-command.ts';

test('hosts drain names the readers that it waits for, and warns when there are none', async () => {
  const serving = "[{{ fleet('web') | rejectattr('draining') | map(attribute='name') | join }}]";
  const site = stagedSite({ lb: policy([file('/list', serving)], { target: 'lb-*' }) });
  const { server, lbs, lists } = await startTier(site, ['lb-1']);
  const trueup = trueupIn({ env: { TRUEUP_CONFIG: path.join(server.dataDir, 'admin.json') } });
  await lbs[0].disconnect();

  const waiting = trueup.start('hosts', 'drain', 'web-1', '--wait');
  await waiting.shows('Waiting for lb-1 (lb: offline).');
  expect(await trueup.text('status')).toMatch(
    /web-1 .* draining by admin since .*, waits for lb-1 \(offline\).*; 1 draining/s,
  );
  expect(await trueup.text('hosts', 'show', 'web-1')).toMatch(/Draining\n.*not complete.*lb-1 +lb +offline/s);
  const late = await trueup.run('hosts', 'drain', 'web-1', '--wait', '--timeout', '10ms', '--json');
  expect([late.code, JSON.parse(late.stdout)]).toMatchObject([
    1,
    { error: { code: 'timeout' }, waitingFor: [{ host: 'lb-1' }] },
  ]);

  await lbs[0].connect();
  expect(await waiting.ended).toMatchObject({ code: 0, stdout: 'web-1 is drained.\n' });
  expect(lists()).toEqual(['[]']);
  expect(await trueup.json('hosts', 'undrain', 'web-1', '--wait')).toMatchObject({ draining: false, complete: true });
  expect((await trueup.run('hosts', 'drain', 'lb-1', '--wait')).stderr).toContain('warning: No catalog changed');
});
