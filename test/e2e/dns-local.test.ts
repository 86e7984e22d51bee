import { relayTo } from '@trueup/agent/providers/dns/dns.fixture';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { dnsPrograms, startDnsServer } from '../support/dns-servers.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { trueupIn, writeFiles } from '../support/trueup-command.ts';

describeWith(dnsPrograms, 'DNS records through trueup local', () => {
  let dns;
  beforeAll(async () => {
    dns = await startDnsServer('bind', [{ name: 'cluster.test' }, { name: '10.in-addr.arpa' }]);
  });
  afterAll(() => dns?.stop());

  function cluster(hosts, server, secret = dns.tsig.secret) {
    const cwd = temporaryFolder();
    writeFiles(cwd, {
      secret: `${secret}\n`,
      'site.yaml': `
policies:
  dns:
    target: all
    resources:
      - &record
        type: dns_record
        for_each: "{{ range(${hosts}) | list }}"
        vars: { address: "10.0.{{ item // 256 }}.{{ item % 256 }}" }
        name: "node-{{ item }}.cluster.test"
        record: A
        values: "{{ address }}"
        server: "${server}"
        tsig: { name: ${dns.tsig.name}, secret: "{{ secret('tsig') }}" }
        tag: forward
      - <<: *record
        name: "{{ address }}"
        record: PTR
        values: "node-{{ item }}.cluster.test"
        tag: reverse
        after: forward
`,
    });
    const words = ['local', 'site.yaml', '--root', 'root', '--secret', 'tsig=secret', '--json'];
    return { start: () => trueupIn({ cwd }).start(...words), run: () => trueupIn({ cwd }).run(...words) };
  }

  test('1,000 hosts get their records in one message a zone, also when the first run is killed', async () => {
    let victim;
    const { address, counts } = await relayTo(dns.port, (reply, kind) => {
      if (kind !== 'update' || victim.child.killed) return reply;
      victim.child.kill('SIGKILL');
      return undefined;
    });
    const host = cluster(1000, address);
    victim = host.start();
    await victim.ended;
    expect([(await dns.records('cluster.test')).length, await dns.records('10.in-addr.arpa')]).toEqual([1000, []]);

    expect(JSON.parse((await host.run()).stdout).failures).toEqual([]);
    expect(counts.update).toBe(2);
    expect(await dns.records('cluster.test')).toHaveLength(1000);
    const reverse = await dns.records('10.in-addr.arpa');
    expect(reverse).toHaveLength(1000);
    expect(reverse).toContain('231.3.0.10.in-addr.arpa. 300 PTR node-999.cluster.test.');

    await dns.update('cluster.test', ['add node-7.cluster.test 300 A 192.0.2.1']);
    const { changes } = JSON.parse((await host.run()).stdout);
    expect(changes).toMatchObject([{ resource: 'dns_record:node-7.cluster.test/A', action: 'update' }]);
  });

  test('a wrong key from a secret is named as the cause, and is not shown', async () => {
    const secret = Buffer.from('not the secret of the server').toString('base64');
    const { code, stdout, stderr } = await cluster(1, dns.address, secret).run();
    expect(code).toBe(1);
    expect(JSON.parse(stdout).failures[0].message).toContain('The server has another secret for the TSIG key');
    expect(stdout + stderr).not.toContain(secret);
  });
});
