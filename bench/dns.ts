// A and PTR records for a cluster, on real Knot and BIND.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { type DnsServer, type DnsSoftware, dnsPrograms, startDnsServer } from '../test/support/dns-servers.ts';
import type { ProviderRun } from './dns-provider-run.ts';
import { inTemporaryFolder, isInstalled, timed, trueup } from './programs.ts';
import { median, ms, type Row, type Settings, thousands } from './row.ts';

interface DnsRecord {
  zone: string;
  /** As a site names it, and as the zone does. */
  name: string;
  owner: string;
  record: 'A' | 'PTR';
  value: string;
}

const zones = ['cluster.test', '10.in-addr.arpa'] as const;
const ttl = 300;
const damaged = 10;
/** The most record sets, in a round number, that nsupdate fits in one message. */
const setsPerMessage = 1000;

function clusterOf(hosts: number): DnsRecord[][] {
  const all = Array.from({ length: hosts }, (_, i) => ({
    host: `node-${i}.${zones[0]}`,
    octets: [10, 0, i >> 8, i & 255],
  }));
  const reverse = (octets: number[]): string => `${octets.toReversed().join('.')}.in-addr.arpa`;
  return [
    all.map(({ host, octets }) => ({ zone: zones[0], name: host, owner: host, record: 'A', value: octets.join('.') })),
    all.map(({ host, octets }) => ({
      zone: zones[1],
      name: octets.join('.'),
      owner: reverse(octets),
      record: 'PTR',
      value: `${host}.`,
    })),
  ];
}

async function checkZones(dns: DnsServer, cluster: DnsRecord[][]): Promise<void> {
  for (const [index, zone] of zones.entries()) {
    const expected = cluster[index]?.map(({ owner, record, value }) => `${owner}. ${ttl} ${record} ${value}`);
    assert.deepEqual(await dns.records(zone), expected?.sort());
  }
}

async function onFreshServer<Result>(
  software: DnsSoftware,
  work: (dns: DnsServer) => Promise<Result>,
): Promise<Result> {
  const dns = await startDnsServer(
    software,
    zones.map((name) => ({ name })),
  );
  try {
    return await work(dns);
  } finally {
    await dns.stop();
  }
}

/** One knsupdate process that replaces the same record sets over TCP, `size` of them in a message. */
async function viaKnsupdate(dns: DnsServer, cluster: DnsRecord[][], size: number): Promise<number> {
  const commands = cluster.flatMap((records) =>
    records.flatMap(({ zone, owner, record, value }, index) => [
      ...(index === 0 ? [`zone ${zone}.`] : []),
      `del ${owner}. ${record}`,
      `add ${owner}. ${ttl} ${record} ${value}`,
      ...((index + 1) % size === 0 || index === records.length - 1 ? ['send'] : []),
    ]),
  );
  const { algorithm, name, secret } = dns.tsig;
  const input = [`server 127.0.0.1 ${dns.port}`, ...commands, ''].join('\n');
  const { ms } = await timed(['knsupdate', '-v', '-t', '120', '-y', `${algorithm}:${name}:${secret}`], input);
  await checkZones(dns, cluster);
  return ms;
}

type Converge = () => Promise<{ ms: number; changed: number }>;
type Phases = { first: number; idle: number; repair: number };

async function throughPhases(dns: DnsServer, cluster: DnsRecord[][], converge: Converge): Promise<Phases> {
  const phase = async (changes: number): Promise<number> => {
    const { ms, changed } = await converge();
    assert.equal(changed, changes);
    await checkZones(dns, cluster);
    return ms;
  };
  const first = await phase(cluster.flat().length);
  const idle = await phase(0);
  const victims = cluster[0]?.slice(0, damaged) ?? [];
  await dns.update(
    zones[0],
    victims.map(({ owner }) => `add ${owner} ${ttl} A 192.0.2.1`),
  );
  return { first, idle, repair: await phase(damaged) };
}

function viaProvider(dns: DnsServer, cluster: DnsRecord[][]): Promise<Phases> {
  const access = { server: dns.address, tsig: dns.tsig, ttl };
  const batches = cluster.map((records) =>
    records.map(({ name, record, value, zone }) => ({ name, spec: { record, values: [value], zone, ...access } })),
  );
  return throughPhases(dns, cluster, async () => {
    const argv = [process.execPath, '--import', 'tsx', 'bench/dns-provider-run.ts'];
    const run: ProviderRun = JSON.parse((await timed(argv, JSON.stringify(batches))).stdout);
    assert.deepEqual(run.errors, []);
    return run;
  });
}

/** The site as an operator would write it: the hosts as data, and the PTR records after the A records. */
function siteFor(dns: DnsServer, cluster: DnsRecord[][]): object {
  const nodes = cluster[0]?.map(({ name, value }) => ({ name, address: value }));
  const each = { type: 'dns_record', for_each: '{{ data.nodes }}', server: dns.address, tsig: dns.tsig, ttl };
  const resources = [
    { ...each, name: '{{ item.name }}', record: 'A', values: '{{ item.address }}', zone: zones[0], tag: 'forward' },
    { ...each, name: '{{ item.address }}', record: 'PTR', values: '{{ item.name }}', zone: zones[1], after: 'forward' },
  ];
  return { data: { nodes }, policies: { dns: { target: 'all', resources } } };
}

function viaLocal(dns: DnsServer, cluster: DnsRecord[][]): Promise<Phases> {
  return inTemporaryFolder((folder) => {
    const site = path.join(folder, 'site.json');
    writeFileSync(site, JSON.stringify(siteFor(dns, cluster)));
    const place = ['--root', folder, '--state-dir', path.join(folder, 'state')];
    return throughPhases(dns, cluster, async () => {
      const { ms, stdout } = await timed([trueup, 'local', site, ...place, '--json']);
      return { ms, changed: JSON.parse(stdout).changes.length };
    });
  });
}

async function measure(software: DnsSoftware, hosts: number) {
  const [cluster, large] = [clusterOf(hosts), clusterOf(10 * hosts)];
  return {
    floor: await onFreshServer(software, (dns) => viaKnsupdate(dns, cluster, setsPerMessage)),
    provider: await onFreshServer(software, (dns) => viaProvider(dns, cluster)),
    serial: await onFreshServer(software, (dns) => viaKnsupdate(dns, cluster, 1)),
    local: await onFreshServer(software, (dns) => viaLocal(dns, cluster)),
    largeFloor: await onFreshServer(software, (dns) => viaKnsupdate(dns, large, setsPerMessage)),
    largeProvider: await onFreshServer(software, (dns) => viaProvider(dns, large)),
    largeLocal: await onFreshServer(software, (dns) => viaLocal(dns, large)),
  };
}

type Sample = Awaited<ReturnType<typeof measure>>;

function rowsFor(software: DnsSoftware, hosts: number, samples: Sample[]): Row[] {
  const typical = (pick: (sample: Sample) => number): number => median(samples.map(pick));
  const row = (count: number, what: string, figure: number): Row => ({
    name: `${software}, ${thousands(count)} A + ${thousands(count)} PTR: ${what}`,
    figure: ms(figure),
  });
  const ways = { local: 'trueup local', provider: 'provider alone' } as const;
  const [floor, serial] = [typical((each) => each.floor), typical((each) => each.serial)];
  const [local, provider] = [typical((each) => each.local.first), typical((each) => each.provider.first)];
  const scaled = (what: string, small: number, large: number): Row => ({
    ...row(10 * hosts, `${what}, first run`, large),
    beside: `knsupdate in batches: ${ms(typical((each) => each.largeFloor))}`,
    goal: `at most 10 times the time for a tenth (${(large / small).toFixed(1)})`,
    met: large <= 10 * small,
  });
  return [
    {
      ...row(hosts, `${ways.local}, first run`, local),
      beside: `one update per record: ${ms(serial)}`,
      goal: `at least 5 times faster (${(serial / local).toFixed(1)})`,
      met: serial >= 5 * local,
    },
    {
      ...row(hosts, `${ways.provider}, first run`, provider),
      beside: `knsupdate in batches: ${ms(floor)}`,
      goal: `within 2 times (${(provider / floor).toFixed(1)})`,
      met: provider <= 2 * floor,
    },
    ...(['local', 'provider'] as const).flatMap((way) => [
      row(
        hosts,
        `${ways[way]}, nothing to do`,
        typical((each) => each[way].idle),
      ),
      row(
        hosts,
        `${ways[way]}, repair of ${damaged}`,
        typical((each) => each[way].repair),
      ),
    ]),
    scaled(
      ways.local,
      local,
      typical((each) => each.largeLocal.first),
    ),
    scaled(
      ways.provider,
      provider,
      typical((each) => each.largeProvider.first),
    ),
  ];
}

/** Each run has a fresh server. It throws if any way leaves a zone other than declared. */
export async function benchmarkDns({ runs, quick }: Settings): Promise<Row[]> {
  const missing = [...dnsPrograms, 'knsupdate'].filter((program) => !isInstalled(program));
  if (missing.length > 0) return missing.map((program) => ({ name: `${program} is not installed`, figure: '' }));
  const hosts = quick ? 20 : 1000;
  const rows: Row[] = [];
  for (const software of ['knot', 'bind'] as const) {
    const samples: Sample[] = [];
    while (samples.length < runs) samples.push(await measure(software, hosts));
    rows.push(...rowsFor(software, hosts, samples));
  }
  return rows;
}
