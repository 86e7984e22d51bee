// Measures how validating a site and resolving its hosts grow with its size. Run: npx tsx bench/site.ts
import { Inventory } from '@trueup/shared/site/inventory';
import type { Site } from '@trueup/shared/site/site';
import { formatSiteProblem, sourceFiles } from '@trueup/shared/site/site-files';
import { validateSite } from '@trueup/shared/site/validate-site';

const runs = 3;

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

/** Processor time, so that other work on the machine counts for little. */
function report(what: string, count: number, work: () => void): void {
  const times = Array.from({ length: runs }, () => {
    const start = process.cpuUsage();
    work();
    const { user, system } = process.cpuUsage(start);
    return user + system;
  });
  const micros = Math.min(...times);
  console.log(`${what}, ${count}: ${Math.round(micros / 1000)} ms, ${Math.round(micros / count)} µs each`);
}

validate(siteOfFiles(3000, (index) => `{{ data.port + ${index} }}`));
for (const count of [1000, 10_000]) {
  const literal = siteOfFiles(count, (index) => `id = ${index}`);
  const templated = siteOfFiles(count, (index) => `port = {{ data.port + ${index} }}`);
  report('validate literal resources', count, () => validate(literal));
  report('validate templated resources', count, () => validate(templated));
}
for (const count of [500, 5000]) {
  const text = siteOfHosts(count);
  const site = validate(text);
  report('validate hosts', count, () => validate(text));
  report('resolve hosts', count, () => {
    const inventory = new Inventory(site);
    for (let index = 0; index < count; index++) inventory.resolve({ name: `node-${index}`, labels: {} });
  });
}
