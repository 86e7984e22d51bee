// A batch of the reconciler uses the site of every namespace that reaches its hosts. This is that round, by itself.
import { createCompiler } from '@trueup/language/compile/create-compiler';
import { sourceFiles } from '@trueup/language/site/site-files';
import { loadedBytes, SiteCache } from '@trueup/server/reconcile/site-cache';
import { systemClock } from '@trueup/shared/clock';
import { cpuMs } from './programs.ts';
import { ms, type Row, type Settings, thousands } from './row.ts';

function siteOf(namespace: string) {
  const resources = Array.from(
    { length: 50 },
    (_, index) => `      - { type: file, name: /srv/${namespace}/${index}, content: "{{ host.name }} ${index}" }`,
  );
  const text = ['policies:', '  app:', '    target: all', '    resources:', ...resources].join('\n');
  return sourceFiles(new Map([['site.yaml', { bytes: Buffer.from(text), executable: false }]]));
}

async function measure(count: number): Promise<Row> {
  const compiler = createCompiler({ saltKey: 'salt' });
  const cache = new SiteCache(compiler, systemClock);
  const sites = Array.from({ length: count }, (_, index) => `team-${index}`).map((name) => ({
    name,
    files: siteOf(name),
  }));
  await compiler.updateFleet([{ name: 'web', labels: {}, facts: {}, namespaces: sites.map(({ name }) => name) }], []);
  let loads = 0;
  const round = async (): Promise<void> => {
    loads = 0;
    for (const { name, files } of sites) {
      const load = () => compiler.load(name, name, files).finally(() => loads++);
      const [policies] = await cache.using({ key: name, namespace: name, files, load }, () =>
        compiler.compile([{ site: name, host: 'web', secrets: {}, store: {} }]),
      );
      if (policies?.[0]?.outcome !== 'rendered') throw new Error(`${name} gave ${JSON.stringify(policies)}`);
    }
  };
  const [first, later] = [await cpuMs(round), await cpuMs(round)];
  const estimate = sites.reduce((sum, { files }) => sum + loadedBytes(files), 0) / 2 ** 20;
  return {
    name: `A later batch over ${thousands(count)} namespaces`,
    figure: `${loads} loads, ${ms(later)} of CPU, ${thousands(estimate)} MB of the budget`,
    beside: `the first batch: ${ms(first)}`,
    goal: 'no load',
    met: loads === 0,
  };
}

export async function benchmarkNamespaces({ quick }: Settings): Promise<Row[]> {
  const rows: Row[] = [];
  for (const count of quick ? [9] : [8, 9, 100, 1000]) rows.push(await measure(count));
  return rows;
}
