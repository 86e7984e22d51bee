// The head and three nodes have the real engine, and BIND is real. The other nodes are scripted, and have no machine.
import { execFileSync } from 'node:child_process';
import { createCompiler } from '@trueup/language/compile/create-compiler';
import { expect, onTestFinished, test } from 'vitest';
import { dnsPrograms, startDnsServer } from '../support/dns-servers.ts';
import { describeWith } from '../support/requirements.ts';
import { joinScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { joinHost, setSecrets } from './example-host.fixture.ts';
import { contentsOf, copyOfExample } from './example-site.fixture.ts';
import { packagesIn } from './stand-ins.fixture.ts';

const [forward, reverse] = ['cluster.example', '20.10.in-addr.arpa'];
const nameOf = (number: number) => `node-${String(number).padStart(4, '0')}`;
const addressOf = (number: number) => `10.20.${number >> 8}.${number % 256}`;
const range = (first: number, last: number) => Array.from({ length: last - first + 1 }, (_, index) => first + index);
const factsOf = (number: number) => ({
  os: { family: number % 2 ? 'debian' : 'redhat' },
  network: { ipv4: addressOf(number) },
  cpu: { count: 64 },
});

function makeKeyPair() {
  const script = 'ssh-keygen -q -t ed25519 -N "" -C cluster -f key; cat key; echo cut; cat key.pub';
  return execFileSync('sh', ['-ec', script], { cwd: temporaryFolder(), encoding: 'utf8' }).split(/^cut\n/m);
}

async function joinSimulated(server, token: string, numbers: number[]) {
  const nodes = [];
  for (let from = 0; from < numbers.length; from += 50) {
    const join = (number) => joinScripted(server, nameOf(number), { token, facts: factsOf(number) });
    nodes.push(...(await Promise.all(numbers.slice(from, from + 50).map(join))));
  }
  return nodes;
}

describeWith([...dnsPrograms, 'ssh-keygen'], 'examples/cluster', () => {
  test('1,000 nodes get their policies, A records, PTR records and then the output', { timeout: 400_000 }, async () => {
    const dns = await startDnsServer('bind', [{ name: forward }, { name: reverse }]);
    onTestFinished(() => dns.stop());
    let compiler;
    const server = await startServerInProcess({ startCompiler: (options) => (compiler = createCompiler(options)) });
    const [privateKey, publicKey] = makeKeyPair();
    await setSecrets(server, { 'cluster-key': privateKey, 'cluster-key-public': publicKey, tsig: dns.tsig.secret });
    const [head, debian, redhat] = await Promise.all([
      joinHost(server, 'head', { role: 'head', address: '10.20.255.1' }),
      ...['debian', 'redhat', 'debian'].map((family, index) =>
        joinHost(server, nameOf(index + 1), { role: 'node', address: addressOf(index + 1), family }),
      ),
    ]);
    const token = await server.joinToken({ labels: { role: 'node' } });
    const simulated = await joinSimulated(server, token, range(4, 980));
    await expect.poll(() => simulated.every(({ catalog }) => catalog)).toBe(true);
    const output = async () => (await server.api.call('GET /namespaces/default/outputs')).outputs[0];
    /** What a piece of work costs: renders on the server, and the most catalogs that any node is sent. */
    const costOf = async (work: () => Promise<unknown>) => {
      const { rendered } = await compiler.counts();
      for (const node of simulated) node.taken.length = 0;
      await work();
      await expect
        .poll(() => server.api.call('GET /namespaces/default/progress'), { interval: 250 })
        .toMatchObject({ settled: true });
      const catalogs = Math.max(...simulated.map(({ taken }) => taken.length));
      return { renders: (await compiler.counts()).rendered - rendered, catalogs };
    };

    await server.api.call('POST /hosts/head/pause', { for: '1h' });
    const settings = { 'data.dns.server': dns.address, 'data.dns.key_name': dns.tsig.name };
    const first = await costOf(async () => server.apply(await contentsOf(copyOfExample('cluster', settings))));
    expect(first.catalogs).toBe(1);
    // Each node's identity, and a few that all share.
    expect(first.renders).toBeLessThan(1000);
    const digestsOf = (policy) =>
      new Set(simulated.map(({ catalog }) => catalog.policies.find((each) => each.policy === policy).digest)).size;
    expect(['hosts-file', 'ssh', 'firewall', 'packages', 'identity'].map(digestsOf)).toEqual([1, 1, 1, 2, 977]);

    expect(
      [debian, redhat].map(({ root }) => Object.keys(packagesIn(root)).filter((name) => /nfs/.test(name))),
    ).toEqual([['nfs-common'], ['nfs-utils']]);
    expect(redhat.read('/home/hpc/.ssh/id_ed25519')).toBe(privateKey);
    expect(redhat.read('/home/hpc/.ssh/authorized_keys')).toBe(publicKey);
    expect(redhat.read('/root/.ssh/authorized_keys')).toBe(
      `restrict,from="10.20.0.0/16",command="cat /proc/loadavg" ${publicKey}`,
    );
    const sshSettings = execFileSync('ssh', ['-G', '-F', `${redhat.root}/home/hpc/.ssh/config`, 'head'], {
      stdio: 'pipe',
    });
    expect(sshSettings.toString()).toContain('stricthostkeychecking accept-new');
    expect(redhat.firewall.get('within the cluster').ports).toContain('60001-63000/tcp');

    expect([await dns.records(forward), await output()]).toMatchObject([[], { status: 'waiting' }]);
    await server.api.call('POST /hosts/head/resume', {});
    await expect
      .poll(output, { interval: 250 })
      .toMatchObject({ status: 'ready', value: range(1, 980).map(addressOf) });
    expect([(await dns.records(forward)).length, (await dns.records(reverse)).length]).toEqual([980, 980]);
    const made = (await server.operations('host=head')).flatMap(
      ({ resource }) => /\/(A|PTR)$/.exec(resource)?.[1] ?? [],
    );
    expect(made).toEqual([...Array(980).fill('A'), ...Array(980).fill('PTR')]);

    const growth = await costOf(() => joinSimulated(server, token, range(981, 1000)));
    // On a quiet machine, the 20 joins make one catalog for each node.
    expect(growth.catalogs).toBeLessThan(10);
    expect(growth.renders).toBeLessThan(200);
    expect(await output()).toMatchObject({ status: 'ready', value: range(1, 1000).map(addressOf) });
    expect(await dns.records(reverse)).toContain('232.3.20.10.in-addr.arpa. 300 PTR node-1000.cluster.example.');
    expect(debian.read('/etc/hosts').match(/^10\.20\./gm)).toHaveLength(1001);
    expect(debian.read('/etc/hosts')).toMatch(
      /^127\.0\.0\.1 localhost\n.*\n10\.20\.3\.232 node-1000\.cluster\.example node-1000\n/s,
    );

    const unreadFact = await costOf(() => simulated[0].report({ facts: { ...factsOf(4), kernel: 'new' } }));
    expect(unreadFact.catalogs).toBe(0);
    expect(unreadFact.renders).toBeLessThan(5);

    await costOf(() => server.api.call('DELETE /hosts/node-1000'));
    expect([(await dns.records(forward)).length, (await dns.records(reverse)).length]).toEqual([999, 999]);
    expect(head.read('/etc/hosts')).not.toContain('node-1000');
  });
});
