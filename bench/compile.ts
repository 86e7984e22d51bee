// Measures compiling, for one host and for a fleet. Times are CPU times.
import type { Compiler, FleetHost } from '../packages/language/src/compile/compiler.ts';
import { createCompiler } from '../packages/language/src/compile/create-compiler.ts';
import { revisionFiles } from '../packages/language/src/site/revision-files.ts';
import { cpuMs } from './programs.ts';
import { median, ms, type Row, type Settings, thousands } from './row.ts';

interface Case {
  name: string;
  hosts: number;
  resources: string[];
}

interface Times {
  compileMs: number;
  afterUnreadFactMs: number;
}

const batchSize = 500;
const templates = {
  'templates/own.j2': `server_name {{ host.name }}.{{ data.domain }};
listen {{ facts.network.ipv4 }}:{{ data.port }};
{% for path in data.paths %}
location {{ path }} { root /srv{{ path | lower }}; }
{% endfor %}
`,
  'templates/hosts.j2': "{% for h in fleet('all') %}\n{{ h.facts.network.ipv4 }} {{ h.name }}\n{% endfor %}\n",
};
const ownFile = '{ type: file, name: /etc/own.conf, template: own.j2, notify: "exec:reload" }';
const reload = '{ type: exec, name: reload, command: "true", on_notify: true }';
const hostsFile = '{ type: file, name: /etc/hosts, template: hosts.j2 }';
const fleetSize = `{ type: file, name: /etc/size, content: "{{ host.name }} of {{ fleet('all') | length }}" }`;

function files(count: number, content: string): string[] {
  return Array.from(
    { length: count },
    (_, n) => `{ type: file, name: /etc/app/${n}, mode: 644, content: "${content} ${n}" }`,
  );
}

function loop(count: number): string {
  return `{ type: file, for_each: "{{ range(${count}) }}", name: "/etc/app/{{ item }}", content: "n={{ item }}" }`;
}

const cases: Case[] = [
  ...[1000, 10_000].flatMap((count) => [
    { name: `${thousands(count)} literal resources`, hosts: 1, resources: files(count, 'text') },
    { name: `${thousands(count)} templated resources`, hosts: 1, resources: files(count, '{{ data.port }}') },
    { name: `${thousands(count)} for_each items`, hosts: 1, resources: [loop(count)] },
  ]),
  ...[500, 5000, 10_000].flatMap((hosts) => [
    { name: '50 resources, all shared', hosts, resources: files(50, '{{ data.port }}') },
    { name: '50 resources, one per host', hosts, resources: [...files(48, 'text'), ownFile, reload] },
    { name: '/etc/hosts from fleet()', hosts, resources: [hostsFile] },
    { name: "each host's name with fleet() | length", hosts, resources: [fleetSize] },
  ]),
];

function hostAt(n: number, uptime: number): FleetHost {
  const facts = { network: { ipv4: `10.0.${n >> 8}.${n & 255}` }, uptime };
  return { name: `web-${n}`, labels: {}, facts, namespaces: ['default'] };
}

async function compileAll(compiler: Compiler, hosts: FleetHost[]): Promise<void> {
  await compiler.updateFleet(hosts, []);
  for (let start = 0; start < hosts.length; start += batchSize) {
    const batch = hosts.slice(start, start + batchSize);
    const results = await compiler.compile(
      batch.map(({ name }) => ({ site: 's', host: name, store: {}, secrets: {} })),
    );
    const failed = results.flat().find(({ outcome }) => outcome !== 'rendered');
    if (failed) throw new Error(JSON.stringify(failed));
  }
}

async function measure({ hosts, resources }: Case): Promise<Times> {
  const data = 'data: { domain: example.test, port: 8080, paths: [/a, /b, /c] }';
  const site = `${data}\npolicies:\n  app:\n    target: all\n    resources:\n${resources.map((each) => `      - ${each}\n`).join('')}`;
  const written = Object.entries({ ...templates, 'site.yaml': site });
  const revision = revisionFiles(
    new Map(written.map(([path, text]) => [path, { bytes: Buffer.from(text), executable: false }])),
  );
  const fleetWith = (uptime: number): FleetHost[] => Array.from({ length: hosts }, (_, n) => hostAt(n, uptime));
  const compiler = createCompiler({ saltKey: 'bench' });
  await compiler.load('s', 'default', revision);
  const compileMs = await cpuMs(() => compileAll(compiler, fleetWith(1)));
  const afterUnreadFactMs = await cpuMs(() => compileAll(compiler, fleetWith(2)));
  await compiler.close();
  return { compileMs, afterUnreadFactMs };
}

export async function benchmarkCompile({ runs, quick }: Settings): Promise<Row[]> {
  const rows: Row[] = [];
  for (const each of cases.filter(({ hosts }) => !quick || hosts === 500)) {
    const samples: Times[] = [];
    while (samples.length < runs) samples.push(await measure(each));
    const typical = (key: keyof Times): string => ms(median(samples.map((sample) => sample[key])));
    rows.push({
      name: each.hosts === 1 ? `one host: ${each.name}` : `${thousands(each.hosts)} hosts: ${each.name}`,
      figure: `${typical('compileMs')} of CPU`,
      beside: `again, after a fact that nothing reads has changed: ${typical('afterUnreadFactMs')}`,
    });
  }
  return rows;
}
