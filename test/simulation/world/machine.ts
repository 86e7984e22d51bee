import { once } from 'node:events';
import type { Power } from '@trueup/agent/host/power';
import type { Disk } from '@trueup/agent/journal/disk';
import { memoryDisk } from '@trueup/agent/journal/memory-disk.fixture';
import { checkProvider } from '@trueup/agent/providers/commands/check';
import { execProvider } from '@trueup/agent/providers/commands/exec';
import { rebootProvider } from '@trueup/agent/providers/commands/reboot';
import {
  defineProvider,
  Failure,
  type Provider,
  type ProviderContext,
  type TaskContext,
} from '@trueup/agent/providers/provider';
import { isBad, namespaceOf } from '../sites.ts';
import type { Host } from './host.ts';
import { type Life, never } from './timeline.ts';

/** All that a snapshot or a clone of a machine takes along. */
export interface Machine {
  files: Map<string, string>;
  /** The agent's state folder. */
  journal: Map<string, Buffer>;
  /** The configuration that the application read at its last restart. */
  running: string | undefined;
  /** The back ends that the balancer read at its last restart. */
  balancing?: string;
  /** Counts its reboots. */
  boots: number;
  /** The kernel that it booted, and whether the agent has begun to change the kernel's file since. */
  booted?: string;
  owesReboot?: boolean;
  /** How far each command of a run has got, by the run's id and the command. */
  ran: Map<string, 'started' | 'succeeded'>;
}

/** A write takes time. A crash meanwhile, or a full disk, leaves any part of it. */
export function diskOf(host: Host, life: Life): Disk {
  const { chance } = host.world;
  const memory = memoryDisk(host.machine.journal);
  const anyShare = () => chance.pick([0, 1, chance.next()]);
  const leave = (share: number | undefined, write: () => Promise<void>) => {
    memory.beforeWrite = () => share;
    return write();
  };
  async function slowly(write: () => Promise<void>) {
    if (life.dead) return never();
    const tear = () => void leave(anyShare(), write).catch(() => {});
    life.atDeath.add(tear);
    await life.wait(chance.strikes('slow disk', 0.05) ? chance.spread(20, 2000) : chance.between(1, 5));
    if (chance.strikes('agent crash at a journal write', 0.03)) host.crash('agent crash at a journal write');
    if (life.dead) return never();
    life.atDeath.delete(tear);
    return leave(host.isDiskFull ? anyShare() : undefined, write);
  }
  return {
    list: memory.list,
    read: memory.read,
    append: (name, text) => slowly(() => memory.append(name, text)),
    replace: (name, content) => slowly(() => memory.replace(name, content)),
    remove: (name) => (life.dead ? never() : memory.remove(name)),
  };
}

/** The machine takes a while to go down, and its agent may start again meanwhile. */
export function powerOf(host: Host, life: Life): Power {
  const { machine, world } = host;
  return {
    isBusy: async () => false,
    async reboot() {
      if (life.dead) return never();
      const { run } = host.engine.agentReport().reboot;
      world.trace.note(host.label, `goes down for ${run ?? 'its kernel'}`);
      const ended = run ? world.oracle.runs.commandStarts(host, run, 'reboot') : void world.oracle.reboots.begins(host);
      world.timeline.after(world.chance.spread(20, 3000), () => {
        world.chance.count('reboot');
        Object.assign(machine, { boots: machine.boots + 1, booted: machine.files.get('/kernel'), owesReboot: false });
        ended?.(true);
        if (!machine.booted) world.oracle.reboots.ended(host.name);
        if (host.machine === machine) host.crash('reboots');
      });
    },
  };
}

/** The real types `file`, `directory`, `exec`, `check` and `reboot`, on a machine in memory. */
export function providersOf(host: Host, life: Life): Provider[] {
  const { machine, witness } = host;
  const { chance, trace, oracle } = host.world;

  /** A moment passes, and the agent may not survive it. */
  async function moment(longestMs: number, crashOdds = 0) {
    witness.calls++;
    await life.wait(chance.spread(1, longestMs));
    if (chance.strikes('agent crash at a change', crashOdds)) host.crash('agent crash at a change');
    if (life.dead) return never();
    witness.calls--;
  }

  function fails(what: string, odds = 0.08) {
    if (!chance.strikes('failing change', odds)) return false;
    trace.note(host.label, `!! ${what} fails`);
    return true;
  }

  const file = defineProvider<
    { content?: string; state?: string; undoes?: 'deletes' | 'restores' },
    string | undefined
  >({
    kind: 'state',
    type: 'file',
    async observe(resources) {
      const seen = resources.map(({ name }) => machine.files.get(name));
      // The notification is journalled with the intent, so after a crash it is owed even if nothing was written.
      if (resources.some(({ name, spec }, at) => name === '/kernel' && spec.content !== seen[at]))
        machine.owesReboot = true;
      if (chance.odds(0.3)) await moment(20);
      return seen;
    },
    diff: ({ spec }, now) =>
      now === spec.content ? undefined : { action: 'update', diff: `${now} to ${spec.content}` },
    async apply(work) {
      const results = [];
      const { enforced } = witness.wished;
      for (const { id, name, spec } of work.map(({ resource }) => resource)) {
        oracle.plans.acts(host, { namespace: namespaceOf(name), resource: id });
        if (!spec.undoes) continue;
        chance.count('revert');
        if (!witness.mayRemove(spec.undoes, name)) oracle.broken(8, `${host.label} ${spec.undoes} ${name} unasked.`);
      }
      for (const { resource, operation } of work) {
        const { name, spec } = resource;
        await moment(20, 0.02);
        const failed = fails(`writing ${name}`);
        results.push(failed ? new Failure('It could not be written.') : {});
        if (failed) continue;
        trace.note(host.label, `${name} is now ${spec.content ?? 'gone'}`);
        witness.wrote(name, operation);
        if (!machine.files.has(name)) witness.made(name, enforced.get(name));
        oracle.evidence.wrote(host.name, name, spec.content);
        host.setFile(name, spec.content);
        if (name === '/kernel' && spec.content === undefined) oracle.reboots.ended(host.name);
      }
      await moment(5, 0.06);
      return results;
    },
    inverse: async (_resource, now) =>
      now === undefined ? { state: 'absent', undoes: 'deletes' } : { content: now, undoes: 'restores' },
    lock: ({ name }) => `path:${name}`,
    provides: ({ name }) => [`path:${name}`],
    watches: ({ name }) => [{ path: name }],
  });

  const straysIn = (folder: string, context: ProviderContext) =>
    [...machine.files.keys()].filter((path) => path.startsWith(`${folder}/`) && !context.manages(path));

  /** Every folder is there, and is purged. */
  const directory = defineProvider<object, string[]>({
    kind: 'state',
    type: 'directory',
    observe: async (resources, context) => resources.map(({ name }) => straysIn(name, context)),
    diff: (_resource, removes) =>
      removes.length > 0 ? { action: 'update', diff: `remove ${removes}`, removes } : undefined,
    async apply([{ resource, operation }], context) {
      for (const path of straysIn(resource.name, context)) {
        const wasManaged = namespaceOf(path) === 'team' && oracle.plans.concerns('team');
        oracle.plans.acts(host, { namespace: wasManaged ? 'team' : 'default', resource: `file:${path}` });
        chance.count('purge');
        if (!witness.mayRemove('purges', path)) oracle.broken(8, `${host.label} purges ${path} unasked.`);
        trace.note(host.label, `${path} is purged`);
        witness.wrote(path, operation);
        host.setFile(path, undefined);
      }
      await moment(20, 0.06);
      return [{}];
    },
    lock: ({ name }) => `path:${name}`,
    provides: ({ name }) => [`path:${name}`],
    watches: ({ name }) => [{ path: name, depth: 'tree' }],
  });

  /** It prints its host and its run. One that hangs ends with the run's cancel or timeout. */
  async function runCommand(command: string, task: TaskContext) {
    await moment(5, 0.03);
    trace.note(host.label, `runs ${command} for run ${task.run}`);
    const ended = oracle.runs.commandStarts(host, task.run, command);
    if (chance.strikes('hanging command', 0.2) && !task.halt.aborted) await once(task.halt, 'abort');
    await moment(1500, 0.15);
    const succeeded = !task.halt.aborted && !fails(command, 0.25);
    ended(succeeded);
    const stdout = `${command} on ${host.label}\n`;
    task.commandEnded({
      status: succeeded ? 0 : 1,
      signal: null,
      stdout,
      stderr: '',
      timedOut: false,
      truncated: false,
    });
    return succeeded ? {} : new Failure('The command exited with status 1.');
  }

  const exec: Provider = {
    ...execProvider,
    observe: async (resources, _context, notified) =>
      resources.map(({ spec }, at) => (spec.on_notify && !notified?.[at] ? 'skip' : 'run')),
    async apply([work], { task }) {
      const { resource, operation } = work;
      if (task) return [await runCommand(resource.spec.command, task)];
      const namespace = resource.spec.env?.FOR ?? 'default';
      const command = `${resource.spec.command}${namespace === 'team' ? ' for team' : ''}`;
      oracle.plans.acts(host, { namespace, resource: resource.id });
      await moment(5, 0.03);
      if (fails(command)) return [new Failure('The command exited with status 1.')];
      trace.note(host.label, `runs ${command}`);
      const finish = witness.started(command, !resource.spec.on_notify, operation);
      const [read, backEnds] = ['/app.conf', '/backends'].map((path) => machine.files.get(path));
      await moment(1500, 0.06);
      if (command === 'restart app') machine.running = read;
      if (command === 'restart balancer') machine.balancing = backEnds;
      finish();
      const key = resource.spec.remember;
      return [{ remember: key === undefined ? undefined : { key, value: `made by ${command}` } }];
    },
  };

  /** A check's command is the path of a configuration. The application has the one of its last restart, and the machine the kernel of its boot. */
  const check = defineProvider({
    ...checkProvider,
    async probe(resources) {
      const results = resources.map(({ spec: { command: path } }) => {
        const isApp = path === '/app.conf';
        const content = isApp ? machine.running : path === '/kernel' ? machine.booted : machine.files.get(path);
        if (content === undefined || isBad(content) || (isApp && host.isSick)) return 'It does not answer.';
        if (path === '/kernel') oracle.reboots.ended(host.name);
        return void oracle.evidence.checkHeld(host.name, path, content);
      });
      await moment(50);
      return results;
    },
  });
  return [file, directory, exec, check, rebootProvider];
}
