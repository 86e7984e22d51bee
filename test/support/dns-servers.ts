// Real Knot and BIND on loopback. They have no recursion, notifies or trust anchors, so they contact nothing.
import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';

export type DnsSoftware = 'knot' | 'bind';

export interface ZoneSetup {
  name: string;
  /** Lines of a zone file, after the SOA and the name server. */
  records?: string[];
  transfers?: boolean;
  /** What the key may change: everything (the default), nothing, or only names below `open`. */
  updates?: 'all' | 'none' | 'open';
}

export interface DnsServer {
  port: number;
  /** `127.0.0.1:PORT` */
  address: string;
  tsig: { name: string; algorithm: 'hmac-sha256'; secret: string };
  /** What `dig` gets by transfer, sorted, as `name. ttl TYPE value`, without the SOA and the name server. */
  records(zone: string): Promise<string[]>;
  /** Grows by one with each update that changed the zone. */
  serial(zone: string): Promise<number>;
  /** Sends `nsupdate` commands as one message. */
  update(zone: string, commands: string[]): Promise<void>;
  stop(): Promise<void>;
}

export const dnsPrograms = ['knotd', 'named', 'dig', 'nsupdate'];
export const tsigAlgorithms = ['hmac-sha1', 'hmac-sha224', 'hmac-sha256', 'hmac-sha384', 'hmac-sha512'] as const;

const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
const run = promisify(execFile);
const nameServer = 'primary.example.test.';

/** Each algorithm has a key named after it. `inspector` may transfer any zone, for the tests' own eyes. */
const keys = [...tsigAlgorithms.map((algorithm) => [`${algorithm}-key`, algorithm]), ['inspector', 'hmac-sha256']];
const siteKeys = tsigAlgorithms.map((algorithm) => `${algorithm}-key`);

function knotConfig(folder: string, port: number, secret: string, zones: ZoneSetup[]): string {
  const acl = ({ transfers = true, updates = 'all' }: ZoneSetup): string =>
    ['inspect', 'ask', ...(transfers ? ['transfer'] : []), ...(updates === 'none' ? [] : [updates])].join(', ');
  const rule = (id: string, action: string): string => `  - id: ${id}\n    key: [${siteKeys}]\n    action: ${action}`;
  return `server:
  rundir: ${folder}
  listen: 127.0.0.1@${port}
  udp-workers: 1
  tcp-workers: 1
  background-workers: 2
  tcp-io-timeout: 0
log:
  - target: stderr
    any: error
database:
  storage: ${folder}
key:
${keys.map(([name, algorithm]) => `  - id: ${name}\n    algorithm: ${algorithm}\n    secret: ${secret}`).join('\n')}
acl:
  - id: inspect
    key: inspector
    action: [transfer, update]
${rule('ask', 'query')}
${rule('transfer', 'transfer')}
${rule('all', 'update')}
${rule('open', 'update')}
    update-owner: name
    update-owner-match: sub
    update-owner-name: [open]
template:
  - id: default
    storage: ${folder}
    zonefile-sync: -1
zone:
${zones.map((zone) => `  - domain: ${zone.name}\n    acl: [${acl(zone)}]`).join('\n')}
`;
}

function bindConfig(folder: string, port: number, secret: string, zones: ZoneSetup[]): string {
  const zoneConfig = ({ name, transfers = true, updates = 'all' }: ZoneSetup): string => {
    const readers = ['inspector', ...(transfers ? siteKeys : [])].map((key) => `key ${key};`).join(' ');
    const scope = updates === 'all' ? 'zonesub' : `subdomain open.${name}.`;
    const grants = ['inspector zonesub', ...siteKeys.map((key) => `${key} ${scope}`)].map(
      (each) => `grant ${each} ANY;`,
    );
    const policy = updates === 'none' ? 'allow-update { key inspector; };' : `update-policy { ${grants.join(' ')} };`;
    return `zone "${name}" { type primary; file "${name}.zone"; allow-transfer { ${readers} }; ${policy} };`;
  };
  return `options {
  directory "${folder}"; pid-file none; session-keyfile none;
  listen-on port ${port} { 127.0.0.1; }; listen-on-v6 { none; };
  recursion no; notify no; dnssec-validation no; trust-anchor-telemetry no;
  check-names primary ignore; check-integrity no;
};
controls { };
${keys.map(([name, algorithm]) => `key ${name} { algorithm ${algorithm}; secret "${secret}"; };`).join('\n')}
logging { channel errors { stderr; severity error; }; category default { errors; }; };
${zones.map(zoneConfig).join('\n')}
`;
}

function zoneFile({ name, records = [] }: ZoneSetup): string {
  const address = name === 'example.test' ? [`${nameServer} A 127.0.0.1`] : [];
  const head = ['$TTL 600', `@ SOA ${nameServer} admin.example.test. 1 3600 600 86400 60`, `@ NS ${nameServer}`];
  return `${[...head, ...address, ...records].join('\n')}\n`;
}

async function freePort(): Promise<number> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

function inspect(port: number, secret: string): Pick<DnsServer, 'records' | 'serial' | 'update'> {
  const key = ['-y', `hmac-sha256:inspector:${secret}`];
  const dig = async (...question: string[]): Promise<string> => {
    const where = ['-r', '@127.0.0.1', '-p', String(port), '+tcp', '+time=60'];
    return (await run('dig', [...where, ...question], { env, maxBuffer: 2 ** 28 })).stdout;
  };
  return {
    async records(zone) {
      const lines = (await dig(...key, '+noall', '+answer', zone, 'AXFR')).trim().split('\n');
      const records = lines.map((line) => line.replace(/^(\S+)\s+(\d+)\s+IN\s+(\S+)\s+/, '$1 $2 $3 '));
      return records.filter((line) => !line.includes(nameServer)).sort();
    },
    serial: async (zone) => Number((await dig('+short', zone, 'SOA')).split(' ')[2]),
    async update(zone, commands) {
      const done = run('nsupdate', ['-v', ...key], { env });
      done.child.stdin?.end([`server 127.0.0.1 ${port}`, `zone ${zone}`, ...commands, 'send\n'].join('\n'));
      await done;
    },
  };
}

export async function startDnsServer(software: DnsSoftware, zones: ZoneSetup[]): Promise<DnsServer> {
  const folder = mkdtempSync(path.join(tmpdir(), 'trueup-dns-'));
  const port = await freePort();
  const secret = randomBytes(32).toString('base64');
  const config = path.join(folder, 'server.conf');
  writeFileSync(config, (software === 'knot' ? knotConfig : bindConfig)(folder, port, secret, zones));
  for (const zone of zones) writeFileSync(path.join(folder, `${zone.name}.zone`), zoneFile(zone));
  const [program, ...flags] = software === 'knot' ? (['knotd'] as const) : (['named', '-f', '-4', '-n', '2'] as const);
  const child = spawn(program, [...flags, '-c', config], { env, stdio: ['ignore', 'ignore', 'pipe'] });
  const exited = once(child, 'exit');
  const kill = (): boolean => child.kill('SIGKILL');
  process.once('exit', kill);
  let errors = '';
  child.stderr.on('data', (chunk) => (errors = `${errors}${chunk}`.slice(-4000)));
  const server: DnsServer = {
    port,
    address: `127.0.0.1:${port}`,
    tsig: { name: 'hmac-sha256-key', algorithm: 'hmac-sha256', secret },
    ...inspect(port, secret),
    async stop() {
      process.off('exit', kill);
      kill();
      await exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
  const deadline = performance.now() + 90_000;
  for (const zone of zones) {
    while (!(await server.serial(zone.name).catch(() => 0))) {
      if (child.exitCode !== null || performance.now() > deadline) {
        await server.stop();
        throw new Error(`${program} didn't start serving ${zone.name}: ${errors}`);
      }
      await delay(50);
    }
  }
  return server;
}
