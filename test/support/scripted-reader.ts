import type { Operator } from './operator.ts';
import { joinScripted, reportOn } from './scripted-agent.ts';

/**
 * A scripted host that looks into its policies. A file fails if its content is one for which `rejects` is true, by
 * default one with the word "bad".
 */
export async function joinReader(operator: Operator, name: string, options = {}) {
  const host = await joinScripted(operator, name, options);
  const bodies = new Map();
  const reader = {
    name,
    rejects: (content: string) => content.includes('bad'),
    /** Each content that a file has had, by its path. */
    seen: {} as Record<string, string[]>,
    has: (path: string) => reader.seen[path]?.at(-1),
    manifest: undefined,
    disconnect: host.disconnect,
    setFacts: (facts: object) => report({ facts }),
    report,
    async connect() {
      await host.connect();
      await listen();
    },
  };

  function report(fields = {}) {
    const whole = reportOn(host.catalog);
    for (const policy of whole.policies) {
      const failed = bodies.get(policy.digest)?.resources.filter(({ spec }) => reader.rejects(spec.content)) ?? [];
      policy.resources = failed.map(({ id }) => ({ id, appliedVersion: 0, status: 'failed', message: 'It is bad.' }));
      if (failed.length > 0) policy.status = 'failed';
    }
    return host.link.checkpoint({ ...whole, ...fields });
  }

  async function take(catalog) {
    if (catalog.version < (host.catalog?.version ?? 0)) return;
    const digests = [...catalog.policies, ...(catalog.manifests ?? [])].map(({ digest }) => digest);
    for (const digest of digests.filter((each) => !bodies.has(each))) {
      host.link.send({ type: 'fetch', digests: [digest] });
      bodies.set(digest, JSON.parse((await host.link.next('policies')).bodies[0]));
    }
    host.catalog = catalog;
    reader.manifest = bodies.get(catalog.manifests?.[0]?.digest)?.manifest;
    for (const { name: path, spec } of catalog.policies.flatMap(({ digest }) => bodies.get(digest).resources)) {
      if (reader.has(path) !== spec.content) reader.seen[path] = [...(reader.seen[path] ?? []), spec.content];
    }
    await report();
  }

  function listen() {
    let taking = Promise.resolve();
    // The test may end, or cut the connection, at any point.
    const enqueue = (catalog) => {
      taking = taking.then(() => take(catalog)).catch(() => {});
    };
    host.link.on('catalog', ({ catalog }) => enqueue(catalog));
    if (host.catalog) enqueue(host.catalog);
    return taking;
  }

  await listen();
  return reader;
}
