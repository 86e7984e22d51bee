import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';

const site = `groups:
  web: { labels: { role: web } }
modules:
  app:
    params: { port: integer }
    resources:
      - { type: file, name: /etc/app.conf, content: "port {{ params.port }}\\n" }
      - { type: exec, name: restart, command: echo restart >> restarts, on_notify: true }
policies:
  app:
    target: web
    resources:
      - { type: exec, name: make-token, command: "od -An -N8 -tx8 /dev/urandom | tee -a made", remember: token }
      - { type: file, name: /etc/token, content: "{{ store.token | trim }}", notify: "module:shop" }
      - { type: module, name: shop, use: app, params: { port: 80 }, notify: "exec:announce" }
      - { type: exec, name: announce, command: echo changed >> announced, on_notify: true }
  peers:
    target: all
    resources:
      - { type: file, name: /etc/peers, content: "{{ fleet('web') | map(attribute='name') | join(' ') }}" }
`;

test('a token made on a host feeds a later resource, modules pass notifications on, and fleet() follows the fleet', async () => {
  const fleet = await startFleet({ hosts: { 'web-1': { role: 'web' } } });
  const web = fleet.host('web-1');
  await fleet.apply(site);

  await expect.poll(() => web.read('restarts')).toBe('restart\n');
  expect(web.linesOf('made').map((line) => line.trim())).toEqual([web.read('etc/token')]);
  await expect.poll(() => web.read('announced')).toContain('changed');
  expect(web.read('etc/peers')).toBe('web-1');

  await fleet.join('web-2', { role: 'web' });
  await expect.poll(() => web.read('etc/peers')).toBe('web-1 web-2');

  await fleet.api.call('DELETE /hosts/web-2');
  await expect.poll(() => web.read('etc/peers')).toBe('web-1');
});
