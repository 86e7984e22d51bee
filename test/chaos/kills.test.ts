// SIGKILLs of agents and the server at random moments during applies and runs.
// KILLS sets how many: `npm run chaos` does 1,000.
import { readdirSync, readFileSync, watch } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { numbered } from '../support/scripted-agent.ts';
import { file } from '../support/sites.ts';

const wanted = Number(process.env.KILLS ?? 14);
const names = numbered('file', 12);
const steps = numbered('step', 3);
const contentOf = (round: number) => `round ${round}\n`.repeat(1000);

/** Each step writes to a file of its own on its host, and to one that the hosts share, which shows who was at work when. */
const taskOf = (drain: boolean) => ({
  drain,
  params: { round: { type: 'integer' } },
  steps: steps.map((name) => ({
    type: 'exec',
    name,
    command: `echo {{ params.round }} | tee -a ${name}; sleep 0.05; pwd >> ../../turns-{{ params.round }}`,
  })),
});

const siteFor = (round: number) => ({
  policies: {
    app: {
      target: 'all',
      resources: [
        ...names.map((name) => file(`/etc/app/${name}`, contentOf(round), { notify: 'exec:restart' })),
        { type: 'exec', name: 'restart', command: 'cat etc/app/* | sort -u >> restarts', on_notify: true },
      ],
    },
    once: { target: 'all', resources: [{ type: 'exec', name: 'migrate', command: `echo ${round} >> migrations` }] },
  },
  tasks: { count: taskOf(false), 'count-drained': taskOf(true) },
});

const oneOf = <Item>(items: Item[]) => items[Math.floor(Math.random() * items.length)];

/** Most of a host's time is idle, so a kill is aimed: at one of the signs of its work, plus a random while. */
async function duringItsWork(host, applied: Promise<unknown>) {
  const [folder, entry] = oneOf([
    [`${host.stateDir}/journal`, ''],
    [host.pathOf('/etc/app'), ''],
    [host.pathOf('/etc/app'), names[0]],
    [host.pathOf('/etc/app'), oneOf(names)],
    [host.root, 'restarts'],
    [host.root, 'migrations'],
    [host.root, steps[0]],
    [host.root, oneOf(steps)],
  ]);
  const watcher = watch(folder);
  const sign = new Promise((resolve) =>
    watcher.on('change', (_how, name) => (entry === '' || name === entry) && resolve(name)),
  );
  await Promise.race([sign, applied.then(() => delay(3000))]);
  watcher.close();
  if (Math.random() < 0.5) await delay(Math.random() ** 3 * 100);
}

const startsOn = (host, round: number) =>
  steps.map((name) => host.linesOf(name).filter((line) => line === String(round)).length);

/** The most hosts that were between their first step and their last at one moment. */
function mostAtOnce(folder: string, round: number) {
  const turns = readFileSync(`${folder}/turns-${round}`, { encoding: 'utf8', flag: 'a+' }).split('\n').filter(Boolean);
  const busyAt = (at: number) => new Set(turns.slice(0, at + 1).filter((host) => turns.includes(host, at))).size;
  return Math.max(0, ...turns.map((_, at) => busyAt(at)));
}

/**
 * No step has started twice, and the stored result says what the host did. Only a step's own crash leaves a doubt.
 * A result that was acknowledged and then lost would leave its host `unknown`, with none of the steps that it has run.
 */
function expectTrueResult(host, round: number, result) {
  const starts = startsOn(host, round);
  expect(Math.max(...starts)).toBeLessThanOrEqual(1);
  expect(['succeeded', 'unknown', 'skipped']).toContain(result.status);
  if (result.status === 'skipped') expect(result.message).toContain('fill its batch');
  // A kill can come between naming an order as held and journalling it. The server then doesn't send it again.
  const statuses = result.steps?.length ? result.steps.map(({ status }) => status) : steps.map(() => 'skipped');
  for (const [at, status] of statuses.entries()) {
    if (status !== 'unknown') expect([status, starts[at]]).toEqual(starts[at] ? ['changed', 1] : ['skipped', 0]);
  }
  expect(result.stdout).toBe(`${round}\n`.repeat(statuses.filter((status) => status === 'changed').length));
  expect(result.status === 'succeeded').toBe(statuses.every((status) => status === 'changed'));
}

test(
  `after each of ${wanted} SIGKILLs, files are whole, the restart happens, and nothing runs or is stored twice`,
  async () => {
    const fleet = await startFleet({ hosts: numbered('web', 4) });
    await fleet.apply(siteFor(0));
    const kills = { agent: 0, server: 0, beforeAnyFile: 0, beforeTheRestart: 0, later: 0, inAStep: 0 };
    const acknowledged = new Map<number, number>();
    let stored = await fleet.operations();
    let lastRun: { id: string; hosts: object[] } | undefined;

    for (let round = 1; kills.agent + kills.server < wanted; round++) {
      const apply = async () => acknowledged.set(round, (await fleet.apply(siteFor(round), 'allow-failures')).revision);
      const applied = apply().catch(() => {});
      const outsider = oneOf(fleet.hosts());
      const members = fleet.hosts().flatMap(({ name }) => (name === outsider.name ? [] : name));
      const [task, batch] = [round % 3 === 0 ? 'count-drained' : 'count', round % 2 === 0 ? 2 : 1];
      const terms = { target: members.join(), task, batch, maxFailed: '100%', waitOffline: '1h' };
      const request = { ...terms, params: { round }, key: `round-${round}` };
      const startRun = () => fleet.api.call('POST /namespaces/default/runs', request);
      // The order and the catalog reach the hosts at about the same time.
      const started = applied.then(startRun).catch(() => {});
      const agentsKilled = fleet.hosts().map(async (host) => {
        await duringItsWork(host, applied);
        await host.kill();
        kills.agent++;
        const contents = names.map((name) => host.read(`/etc/app/${name}`));
        expect(contents.filter((content) => content !== contentOf(round) && content !== contentOf(round - 1))).toEqual(
          [],
        );
        if (!contents.includes(contentOf(round))) kills.beforeAnyFile++;
        else kills[host.linesOf('/restarts').at(-1) === `round ${round}` ? 'later' : 'beforeTheRestart']++;
      });
      if (round % 4 === 2) {
        await (Math.random() < 0.4 ? delay(Math.random() * 100) : Promise.race(agentsKilled));
        await fleet.server.kill();
        kills.server++;
        await fleet.server.start();
      }
      await Promise.all([applied, started, ...agentsKilled]);
      if (!acknowledged.has(round)) await apply();
      expect((await fleet.history())[0].revision).toBe(acknowledged.get(round));
      for (const host of fleet.hosts()) host.start();

      for (const host of fleet.hosts()) {
        const policies = async () => (await fleet.show(host.name)).policies.map(({ status }) => status);
        // A run-once command that a kill interrupted fails its policy until someone decides.
        await expect
          .poll(policies, { interval: 200 })
          .toEqual(['converged', expect.stringMatching(/converged|failed/)]);
        expect(names.map((name) => host.read(`/etc/app/${name}`))).toEqual(names.map(() => contentOf(round)));
        expect(host.linesOf('/restarts').at(-1)).toBe(`round ${round}`);
        expect(host.linesOf('/migrations')).toEqual([...new Set(host.linesOf('/migrations'))]);
        expect(readdirSync(host.pathOf('/etc/app'))).toEqual(names);
      }
      await fleet.untilConnected();
      // The key makes this the same run, unless the server was killed before it had stored it.
      const { id } = await startRun();
      const run = () => fleet.api.call(`GET /runs/${id}`);
      let mostDrained = 0;
      const look = async () => {
        const { state, hosts } = await run();
        mostDrained = Math.max(mostDrained, hosts.filter(({ drained }) => drained).length);
        return state;
      };
      await expect.poll(look, { interval: 100 }).not.toBe('running');
      const results = (await run()).hosts;
      expect(results.map(({ name }) => name)).toEqual(members);
      for (const result of results) expectTrueResult(fleet.host(result.name), round, result);
      expect(startsOn(outsider, round)).toEqual(steps.map(() => 0));
      expect(Math.max(mostAtOnce(fleet.folder, round), mostDrained)).toBeLessThanOrEqual(batch);
      // Only a drain that was left may have ended since.
      if (lastRun) expect(await fleet.api.call(`GET /runs/${lastRun.id}`)).toMatchObject(lastRun);
      lastRun = { id, hosts: results.map(({ drained: _, ...result }) => result) };
      kills.inAStep += results.filter(({ status }) => status === 'unknown').length;
      const newest = (await fleet.api.call('GET /operations?limit=500')).operations.reverse();
      expect(newest).toEqual(expect.arrayContaining(stored.slice(-50)));
      const created = newest.filter(({ resource, outcome }) => resource.startsWith('file:') && outcome === 'succeeded');
      expect(new Set(created.map(({ host, resource, version }) => `${host} ${resource} ${version}`)).size).toBe(
        created.length,
      );
      stored = newest;
      if (round % 10 === 0) console.log(JSON.stringify(kills));
    }
    console.log(JSON.stringify(kills));
  },
  60_000 + wanted * 15_000,
);
