import { expect } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { folder } from '../support/sites.ts';

export const shopHosts = {
  'db-1': { role: 'db', region: 'eu' },
  'web-1': { role: 'web', region: 'eu' },
  'web-2': { role: 'web', region: 'us' },
};

/** With `workers: many`, its check fails on the first host that gets it. */
export function shopSite({ workers = '4', rollout = '{ canary: 1, batch: 100%, on_failure: rollback }' } = {}) {
  return folder({
    'inventory.yaml': `data:
  shop: { port: 8080, workers: 2, domain: shop.example }
groups:
  web:
    labels: { role: web }
    data: { shop: { workers: ${workers} } }
  db:
    labels: { role: db }
`,
    'site.yaml': `policies:
  base:
    target: all
    resources:
      - { type: file, name: /etc/motd, content: "{{ host.name }} is managed by Trueup.\\n" }
  ssh:
    target: all
    enforce: false
    resources:
      - { type: file, name: /etc/ssh/sshd_config, content: "Port 22\\nPermitRootLogin no\\n" }
  shop:
    target: web
    resources:
      - { type: file, name: /etc/shop.conf, template: shop.conf.j2 }
      - type: check
        name: config-is-valid
        command: "grep -q '^workers [0-9]' etc/shop.conf || { echo 'shop.conf:3: workers is not a number'; exit 1; }"
        retries: 0
rollout: ${rollout}
outputs:
  web_hosts: "{{ fleet('web') | map(attribute='name') | list }}"
  shop_url: "https://{{ data.shop.domain }}"
`,
    'templates/shop.conf.j2':
      'name {{ data.shop.domain }}\nlisten {{ data.shop.port }}\nworkers {{ data.shop.workers }}\n',
  });
}

/** Three real agents that have converged on the shop. */
export async function startShop() {
  const fleet = await startFleet({ hosts: shopHosts });
  for (const host of fleet.hosts()) host.write('etc/ssh/sshd_config', 'Port 22\nPermitRootLogin no\n');
  await fleet.apply(shopSite(), 'wait&message=Open+the+shop');
  return fleet;
}

/** Gives every view something to show: blocked work, drift, a repair, a hold and a rollout that failed. */
export async function troubleShop(fleet: Awaited<ReturnType<typeof startShop>>) {
  const withReplica = (site: Map<string, string | Uint8Array>) =>
    site.set(
      'replica.yaml',
      `policies:
  replica:
    target: db
    requires: ["facts.replica_disk is defined"]
    resources:
      - { type: directory, name: /srv/replica }
`,
    );
  await fleet.apply(withReplica(shopSite()), 'wait&message=Add+a+replica');
  await fleet.tryApply(withReplica(shopSite({ workers: 'many' })), 'wait&message=Use+more+workers');
  fleet.host('web-1').write('etc/motd', 'Back in five minutes.\n');
  fleet.host('web-2').write('etc/ssh/sshd_config', 'Port 22\nPermitRootLogin yes\n');
  await fleet.api.call('POST /hosts/web-2/pause', {
    for: '2h',
    reason: 'Tracing slow checkouts',
    resource: 'file:/etc/shop.conf',
  });
  await expect.poll(fleet.states).toEqual({ 'db-1': 'blocked', 'web-1': 'converged', 'web-2': 'drifted' });
  await expect.poll(() => fleet.operations('cause=drift')).not.toEqual([]);
}
