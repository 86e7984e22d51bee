import { existsSync } from 'node:fs';
import { shellProvider } from '@trueup/agent/providers/custom/custom.fixture';
import { relayTo } from '@trueup/agent/providers/dns/dns.fixture';
import { expect, onTestFinished, test } from 'vitest';
import { dnsPrograms, startDnsServer } from '../support/dns-servers.ts';
import { startFleet } from '../support/fleet.ts';
import { describeWith } from '../support/requirements.ts';
import { file, folder } from '../support/sites.ts';

const clusterSite = (server, tsig) => `
policies:
  dns:
    target: head
    on_remove: revert
    vars:
      key: ${JSON.stringify(tsig)}
    resources:
      - type: dns_record
        for_each: "{{ fleet('all') }}"
        name: "{{ item.labels.address }}"
        record: PTR
        values: "{{ item.name }}.cluster.test"
        server: "${server}"
        tsig: "{{ key }}"
        after: forward
      - type: dns_record
        for_each: "{{ fleet('all') }}"
        name: "{{ item.name }}.cluster.test"
        record: A
        values: "{{ item.labels.address }}"
        server: "${server}"
        tsig: "{{ key }}"
        tag: forward
outputs:
  addresses:
    value: "{{ fleet('all') | map(attribute='labels.address') | list }}"
    waits_for: { policy: dns, hosts: head }
`;

describeWith(dnsPrograms, 'a cluster in DNS', () => {
  test('A records follow the fleet, PTR records come after them, and the output waits for both', async () => {
    const dns = await startDnsServer('bind', [{ name: 'cluster.test' }, { name: '10.in-addr.arpa' }]);
    onTestFinished(dns.stop);
    const withheld = [];
    let withholding = true;
    const { address } = await relayTo(dns.port, (reply, kind, client) => {
      if (kind !== 'update' || !withholding) return reply;
      withheld.push(client);
      return undefined;
    });
    const fleet = await startFleet({ hosts: { head: { address: '10.0.0.1' } } });
    const output = async () => (await fleet.api.call('GET /namespaces/default/outputs')).outputs[0];

    await fleet.apply(clusterSite(address, dns.tsig), '');
    await expect.poll(() => withheld.length).toBe(1);
    expect(await dns.records('10.in-addr.arpa')).toEqual([]);
    expect(await output()).toMatchObject({ status: 'waiting' });

    withholding = false;
    withheld[0].destroy();
    await expect.poll(output).toMatchObject({ status: 'ready', value: ['10.0.0.1'] });
    expect(await dns.records('10.in-addr.arpa')).toEqual(['1.0.0.10.in-addr.arpa. 300 PTR head.cluster.test.']);

    await fleet.join('node-1', { address: '10.0.0.2' });
    await expect.poll(output).toMatchObject({ status: 'ready', value: ['10.0.0.1', '10.0.0.2'] });
    expect(await dns.records('10.in-addr.arpa')).toHaveLength(2);

    await fleet.trueup.text('hosts', 'remove', 'node-1');
    await expect.poll(() => dns.records('cluster.test')).toEqual(['head.cluster.test. 300 A 10.0.0.1']);
    await expect.poll(() => dns.records('10.in-addr.arpa')).toHaveLength(1);
    const seen = [await fleet.operations(), await fleet.events(), fleet.server.log(), fleet.host('head').log()];
    expect(JSON.stringify(seen)).not.toContain(dns.tsig.secret);
  });
});

test('a provider reaches an agent by digest, is not run by the gate before that, and holds up no other policy', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const host = fleet.host('web-1');
  const program = shellProvider(`
    if [ $call = observe ]; then [ -e "$state/$id" ] && echo "{\\"id\\":\\"$id\\",\\"current\\":{}}" || missing
    elif [ -e go ]; then touch "$state/$id"; echo "{\\"id\\":\\"$id\\",\\"done\\":true}"
    else echo '{"retry_after_ms":100}'; fi`);
  const announce = { type: 'exec', name: 'announce', command: 'echo run >> announced', on_notify: true };
  const policies = {
    appliance: { target: 'all', resources: [{ type: 'vlan', name: '10', notify: 'exec:announce' }, announce] },
    motd: { target: 'all', resources: [file('/motd', 'hello')] },
  };
  const site = folder({
    'files/vlan': program,
    'site.json': JSON.stringify({ providers: { vlan: { program: 'vlan', timeout: '10m' } }, policies }),
  });

  expect((await fleet.plan(site)).hosts[0].changes).toContainEqual(
    expect.objectContaining({ resource: 'vlan:10', action: 'unknown' }),
  );
  expect(host.linesOf('calls')).toEqual([]);

  await fleet.apply(site, '');
  await expect.poll(() => host.linesOf('calls')).toContain('apply');
  await expect.poll(() => host.read('/motd')).toBe('hello');
  expect(host.linesOf('announced')).toEqual([]);

  host.write('go', '');
  await expect.poll(fleet.states).toEqual({ 'web-1': 'converged' });
  expect(host.linesOf('announced')).toEqual(['run']);
  expect(existsSync(`${host.stateDir}/providers/default/vlan/vlan:10`)).toBe(true);
  expect(await fleet.operations()).toContainEqual(
    expect.objectContaining({ resource: 'vlan:10', action: 'create', outcome: 'succeeded' }),
  );
});
