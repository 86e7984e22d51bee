import { expect, onTestFinished, test, vi } from 'vitest';
import { useKeptProxy } from '../host/host-proxy.ts';
import { policy, resource, startHost } from './engine.fixture.ts';

test('commands get an inherited proxy from level 2 on, also in a preview, and a kept one at every level', async () => {
  vi.stubEnv('https_proxy', 'inherited:1');
  onTestFinished(() => void vi.unstubAllEnvs());
  const host = await startHost();
  const prints = (name: string, level?: number) =>
    policy(name, [resource('exec', name, { command: `printf %s "$https_proxy" >${name}` })], { level });

  await host.apply([prints('old'), prints('new', 2)]);
  expect([host.read('/old'), host.read('/new')]).toEqual(['', 'http://inherited:1']);
  const guarded = (name: string, sign: string, level?: number) =>
    policy(name, [resource('exec', name, { command: 'false', unless: `test ${sign} "$https_proxy"` })], { level });
  const site = [guarded('direct', '-z'), guarded('proxied', '-n', 2)];
  await host.apply(site);
  expect(await host.preview(site)).toMatchObject({ changes: [], drift: [], failures: [] });
  useKeptProxy({ https_proxy: 'http://kept:2' });
  await host.apply([prints('later')]);
  expect(host.read('/later')).toBe('http://kept:2');
});
