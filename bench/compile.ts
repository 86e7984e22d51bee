// Measures compiling: `npx tsx bench/compile.ts [CASE]`. Times are this process's CPU time, so other load matters little.
import type { Compiler, FleetHost } from '../packages/server/src/compile/compiler.ts';
import { createCompiler } from '../packages/server/src/compile/local-compiler.ts';
import { revisionFiles } from '../packages/server/src/compile/revision-files.ts';

interface Case {
  name: string;
  hosts: number;
  resources: string[];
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
    { name: `${count} literal resources`, hosts: 1, resources: files(count, 'text') },
    { name: `${count} templated resources`, hosts: 1, resources: files(count, '{{ data.port }}') },
    { name: `${count} for_each items`, hosts: 1, resources: [loop(count)] },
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

async function cpuMs(work: () => Promise<unknown>): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return Math.round((user + system) / 1000);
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

async function measure({ name, hosts, resources }: Case): Promise<object> {
  const data = 'data: { domain: example.test, port: 8080, paths: [/a, /b, /c] }';
  const site = `${data}\npolicies:\n  app:\n    target: all\n    resources:\n${resources.map((each) => `      - ${each}\n`).join('')}`;
  const written = Object.entries({ ...templates, 'site.yaml': site });
  const revision = revisionFiles(
    new Map(written.map(([path, text]) => [path, { bytes: Buffer.from(text), executable: false }])),
  );
  const fleetWith = (uptime: number): FleetHost[] => Array.from({ length: hosts }, (_, n) => hostAt(n, uptime));
  const compiler = createCompiler({ saltKey: 'bench' });
  const loadMs = await cpuMs(() => compiler.load('s', 'default', revision));
  const compileMs = await cpuMs(() => compileAll(compiler, fleetWith(1)));
  const afterUnreadFactMs = await cpuMs(() => compileAll(compiler, fleetWith(2)));
  const { rendered } = await compiler.counts();
  await compiler.close();
  return { name, hosts, loadMs, compileMs, afterUnreadFactMs, rendered };
}

const rows: object[] = [];
for (const each of cases.filter(({ name, hosts }) => `${name} ${hosts}`.includes(process.argv[2] ?? ''))) {
  rows.push(await measure(each));
}
console.table(rows);
