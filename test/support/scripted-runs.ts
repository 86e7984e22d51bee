import { randomId } from '@trueup/shared/digest';
import { expect } from 'vitest';
import type { Operator } from './operator.ts';
import { joinScripted } from './scripted-agent.ts';

/**
 * A scripted host that takes runs. It keeps a journal as the real agent does, and pulls when it is told to, unless
 * `pulls` is false. With `answer`, it reports on each order at once. Without, the test does that with `finish`.
 */
export async function joinRunner(
  operator: Operator,
  name: string,
  { answer = undefined, pulls = true, ...options } = {},
) {
  const host = await joinScripted(operator, name, { hello: { features: ['runs'] }, ...options });
  const runner = {
    name,
    host,
    pulls,
    journal: randomId(),
    held: new Set<string>(),
    /** Every order that it was sent, and every run that it was told to stop. */
    orders: [],
    cancels: new Set<string>(),
    /** Resolves with the answer, of which the journal takes no note. */
    pull(held = [...runner.held]) {
      host.link.send({ type: 'pull-runs', journal: runner.journal, held });
      return host.link.next('runs');
    },
    report(run: string, fields = {}) {
      const report = { run, status: 'succeeded', exitCode: 0, stdout: '', stderr: '', steps: [], ...fields };
      host.link.send({ type: 'run-report', report });
    },
    async finish(run: string, fields = {}) {
      runner.report(run, fields);
      await host.link.next('run-ack');
      runner.held.delete(run);
    },
    disconnect: host.disconnect,
    async connect() {
      await host.connect();
      listen();
    },
  };

  function listen() {
    if (!runner.pulls) return;
    const { link } = host;
    const pull = () => {
      // A hint can come in one packet with an acknowledgement, before `finish` has seen that.
      for (const { type, run } of link.inbox) if (type === 'run-ack') runner.held.delete(run);
      link.send({ type: 'pull-runs', journal: runner.journal, held: [...runner.held] });
    };
    let [isPulling, isStale] = [false, false];
    const pullOnce = () => {
      if (!isPulling) pull();
      [isPulling, isStale] = [true, isPulling];
    };
    link.on('runs-changed', pullOnce);
    link.on('runs', ({ orders, cancel }) => {
      for (const run of cancel) runner.cancels.add(run);
      for (const order of orders) {
        runner.orders.push(order);
        runner.held.add(order.run);
        // The test may end, or cut the connection, before the acknowledgement.
        if (answer) runner.finish(order.run, answer(order, name)).catch(() => {});
      }
      isPulling = false;
      if (isStale) pullOnce();
    });
    if (link.greeting.runs || link.inbox.some(({ type }) => type === 'runs-changed')) pullOnce();
  }
  listen();
  return runner;
}

/** Resolves when a target can match them all. */
export async function joinRunners(operator: Operator, names: string[], options = {}) {
  const runners = await Promise.all(names.map((name) => joinRunner(operator, name, options)));
  await expect.poll(() => runners.every(({ host }) => host.catalog)).toBe(true);
  return runners;
}

/** What tests do with runs, through the admin API. */
export function runsOf({ api }: Pick<Operator, 'api'>, namespace = 'default') {
  const requestOf = (fields) => ({ target: 'all', ...(!('task' in fields) && { command: 'uptime' }), ...fields });
  const show = (id: string, query = '') => api.call(`GET /runs/${id}?${query}`);
  return {
    show,
    start: async (fields = {}): Promise<string> =>
      (await api.call(`POST /namespaces/${namespace}/runs`, requestOf(fields))).id,
    tryStart: (fields = {}) => api.send(`POST /namespaces/${namespace}/runs`, requestOf(fields)),
    preview: (fields = {}) => api.call(`POST /namespaces/${namespace}/run-previews`, requestOf(fields)),
    cancel: (id: string) => api.call(`POST /runs/${id}/cancel`),
    statuses: async (id: string) =>
      Object.fromEntries((await show(id)).hosts.map(({ name, status }) => [name, status])),
    /** Follows it to its end, and resolves with the run and its hosts. */
    async ended(id: string) {
      for (let after = 0; ; ) {
        const { done, position } = await api.call(`GET /runs/${id}/results?after=${after}&wait=10s`);
        if (done) return show(id);
        after = position;
      }
    },
  };
}
