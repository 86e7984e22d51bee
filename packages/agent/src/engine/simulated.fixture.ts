import { setImmediate as turn } from 'node:timers/promises';
import { type Clock, sleep } from '@trueup/shared/clock';
import type { JsonObject } from '@trueup/shared/json';
import { silentLog } from '@trueup/shared/log';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { RebootRequired } from '../host/reboot-required.ts';
import { memoryDisk } from '../journal/memory-disk.fixture.ts';
import { createRebootProvider } from '../providers/commands/reboot.ts';
import { defineProvider, Failure, type Provider } from '../providers/provider.ts';
import type { PathWatch, WatchListener } from '../watchers/watcher.ts';
import { catalogSource, operationsOf, resource, statusesOf, troublesOf } from './engine.fixture.ts';
import { openEngine } from './engine.ts';

let lastId = 0;

function virtualClock(start: number) {
  let now = start;
  const timers = new Set<{ due: number; callback(): void }>();
  const clock: Clock = {
    now: () => now,
    elapsed: () => now,
    random: () => 0.5,
    id: () => `id${++lastId}`,
    after(ms, callback) {
      const timer = { due: now + ms, callback };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  async function pass(ms: number) {
    const end = now + ms;
    for (;;) {
      await turn();
      const [next] = [...timers].filter(({ due }) => due <= end).sort((a, b) => a.due - b.due);
      if (!next) break;
      timers.delete(next);
      now = Math.max(now, next.due);
      next.callback();
    }
    now = end;
  }
  return { clock, pass };
}

type Extras = Parameters<typeof resource>[3];
export const value = (name: string, spec: JsonObject = {}, extras?: Extras) =>
  resource('value', name, { is: 'set', ...spec }, extras);
export const task = (name: string, spec: JsonObject = {}, extras?: Extras) => resource('task', name, spec, extras);

/** The real engine on a virtual clock, with a machine and a disk in memory. A crash may come at any write to either. */
export async function simulatedHost(extraProviders: Provider[] = []) {
  const values = new Map<string, string | undefined>();
  const failing = new Set<string>();
  /** One item for each call of `apply`. */
  const batches: string[] = [];
  /** The names whose change succeeded, in order. */
  const done: string[] = [];
  const observed: string[] = [];
  const files = new Map<string, Buffer>();
  const issue = catalogSource();
  const faults = { crashIn: Number.POSITIVE_INFINITY, tornShare: 0, diskFull: false, applyMs: 0, observeMs: 0 };
  /** `asked` counts the requests to reboot. The machine goes down only when a test says so. */
  const system = {
    boots: 1,
    asked: 0,
    isBusy: false,
    refusal: undefined as string | undefined,
    required: { status: 'no' } as RebootRequired,
  };

  async function boot(start: number, asksFirst = false) {
    const { clock, pass } = virtualClock(start);
    const life = { dead: false, watches: [] as PathWatch[], listener: undefined as WatchListener | undefined };
    const dies = () => {
      life.dead ||= faults.crashIn-- === 0;
      return life.dead;
    };
    const disk = memoryDisk(files);
    disk.beforeWrite = () => {
      if (life.dead) return 0;
      return dies() ? faults.tornShare : faults.diskFull ? 0.5 : undefined;
    };
    const { remove } = disk;
    disk.remove = async (name) => (life.dead ? undefined : remove(name));
    const apply: Provider['apply'] = async (work) => {
      if (faults.applyMs > 0) await sleep(clock, faults.applyMs);
      if (dies()) return new Promise(() => {});
      batches.push(work.map(({ resource }) => resource.name).join(' '));
      return work.map(({ resource: { name, spec, type } }) => {
        if (failing.has(name)) return new Failure('It broke.');
        done.push(name);
        if (type === 'value') values.set(name, (spec.is ?? undefined) as string | undefined);
        return {};
      });
    };
    const providers = [
      defineProvider<JsonObject, string | undefined>({
        kind: 'state',
        type: 'value',
        async observe(resources) {
          if (faults.observeMs > 0) await sleep(clock, faults.observeMs);
          return resources.map(({ name }) => (observed.push(name) ? values.get(name) : undefined));
        },
        diff: ({ spec }, now) =>
          now === (spec.is ?? undefined) ? undefined : { action: 'update', diff: `${now} -> ${spec.is}` },
        apply,
        inverse: async (_resource, now) => ({ is: now ?? null }),
        needs: ({ spec }) => (spec.needs as string[]) ?? [],
        provides: ({ name }) => [name],
        watches: ({ name }) => [{ path: name }],
      }),
      defineProvider<JsonObject, undefined>({
        kind: 'command',
        type: 'task',
        observe: async (resources) => resources.map(() => undefined),
        diff: ({ spec }, _observed, notified) => (spec.once || notified ? { action: 'run', diff: '' } : undefined),
        apply,
        once: ({ name, spec }) => (spec.once ? { text: name, idempotent: spec.idempotent === true } : undefined),
        isIdempotent: ({ spec }) => spec.idempotent === true,
      }),
      { ...createRebootProvider(async () => system.required), needsRealMachine: false },
      ...extraProviders,
    ];
    const watcher = {
      watch: (watches: PathWatch[], listener: WatchListener) => void Object.assign(life, { watches, listener }),
      add() {},
      close() {},
    };
    const absent = () => Promise.reject(new Error('This machine has no programs and no blobs.'));
    const blobs = { pathOf: String, keep: absent, flush: async () => {}, keepOnly() {} };
    const power = {
      isBusy: async () => system.isBusy,
      async reboot() {
        if (dies()) return new Promise<undefined>(() => {});
        system.asked++;
        return system.refusal;
      },
    };
    const machine = { root: '/root', stateDir: '/state', run: absent, blobs, boot: `boot${system.boots}`, power };
    const engine = await openEngine({
      disk,
      clock,
      log: silentLog,
      providers,
      watcher,
      machine,
      digestKey: 'key',
      asksFirst,
    });
    return { engine, clock, pass, life, disk };
  }

  const host = {
    ...(await boot(1e12)),
    values,
    failing,
    batches,
    done,
    observed,
    files,
    faults,
    system,
    issue,
    async apply(policies: RenderedPolicy[], event?: Parameters<typeof issue>[1]) {
      await host.engine.take(...issue(policies, event));
      await host.pass(0);
    },
    async crashAndRestart({ asksFirst = false } = {}) {
      host.life.dead = true;
      Object.assign(host, await boot(host.clock.now(), asksFirst));
      await host.pass(0);
    },
    async tamper(name: string, is = 'evil') {
      values.set(name, is);
      for (const watch of host.life.watches) if (watch.path === name) host.life.listener?.changed(watch);
      await host.pass(10);
    },
    welcome: (ranOnce: { once: string; outcome: 'succeeded' | 'unknown' }[] = [], skewMs = 0) =>
      host.engine.welcomed({ epoch: 1, now: host.clock.now() + skewMs, ahead: false, ranOnce }),
    runsOf: (name: string) => batches.filter((batch) => batch.split(' ').includes(name)).length,
    operations: () => operationsOf(host.engine),
    statuses: () => statusesOf(host.engine),
    troubles: () => troublesOf(host.engine),
    problems: () => host.engine.agentReport().problems.map(({ code }) => code),
  };
  return host;
}
