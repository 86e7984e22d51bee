// Measures how validating a site and resolving its hosts grow with its size. Times are CPU times.
import assert from 'node:assert/strict';
import { validateSite } from '@trueup/language/check/validate-site';
import { Inventory } from '@trueup/language/inventory/inventory';
import type { Site } from '@trueup/language/site/site';
import { formatSiteProblem, sourceFiles } from '@trueup/language/site/site-files';
import { cpuMs } from './programs.ts';
import { median, ms, type Row, type Settings, thousands } from './row.ts';

function lines(count: number, line: (index: number) => string): string {
  return Array.from({ length: count }, (_, index) => line(index)).join('');
}

function siteOfFiles(count: number, content: (index: number) => string): string {
  const file = (index: number): string => `      - type: file
        name: /etc/app/${index}.conf
        content: "${content(index)}"
        mode: "0644"
        notify: exec:reload
`;
  return `data: { port: 80 }
policies:
  app:
    target: all
    resources:
      - { type: exec, name: reload, command: "true", on_notify: true }
${lines(count, file)}`;
}

/** A group for each 50 hosts, and data for each host. */
function siteOfHosts(count: number): string {
  const rack = (index: number): string =>
    `  rack-${index}: { hosts: "node-[${index * 50}:${index * 50 + 49}]", data: { net: { vlan: ${index} } } }\n`;
  const host = (index: number): string => `  node-${index}: { data: { net: { id: ${index} } } }\n`;
  return `data: { net: { mtu: 1500 } }\ngroups:\n${lines(count / 50, rack)}hosts:\n${lines(count, host)}`;
}

function validate(text: string): Site {
  const result = validateSite(sourceFiles(new Map([['site.yaml', { bytes: Buffer.from(text), executable: false }]])));
  if ('errors' in result) throw new Error(result.errors.map(formatSiteProblem).join('\n'));
  return result.site;
}

function resolveAll(site: Site, count: number): void {
  const inventory = new Inventory(site);
  const hosts = Array.from({ length: count }, (_, index) => inventory.resolve({ name: `node-${index}`, labels: {} }));
  assert.deepEqual(hosts.at(-1)?.data.net, { mtu: 1500, vlan: count / 50 - 1, id: count - 1 });
}

export async function benchmarkSite({ runs, quick }: Settings): Promise<Row[]> {
  const rows: Row[] = [];
  const measure = async (name: string, work: () => unknown): Promise<void> => {
    const times: number[] = [];
    while (times.length < runs) times.push(await cpuMs(work));
    rows.push({ name, figure: `${ms(median(times))} of CPU` });
  };
  // Once unmeasured, so that the small sizes don't pay for compiling the code.
  validate(siteOfFiles(quick ? 10 : 3000, (index) => `{{ data.port + ${index} }}`));
  for (const count of quick ? [100] : [1000, 10_000]) {
    const literal = siteOfFiles(count, (index) => `id = ${index}`);
    const templated = siteOfFiles(count, (index) => `port = {{ data.port + ${index} }}`);
    await measure(`validate ${thousands(count)} literal resources`, () => validate(literal));
    await measure(`validate ${thousands(count)} templated resources`, () => validate(templated));
  }
  for (const count of quick ? [100] : [500, 5000]) {
    const text = siteOfHosts(count);
    const site = validate(text);
    await measure(`validate ${thousands(count)} hosts`, () => validate(text));
    await measure(`merge the data of ${thousands(count)} hosts`, () => resolveAll(site, count));
  }
  return rows;
}
