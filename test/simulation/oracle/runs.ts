import type { RunRecord } from '@trueup/server/model/run';
import type { RunReport } from '@trueup/shared/protocol/runs';
import { commandsOf, isRepeatable } from '../tasks.ts';
import type { Message } from '../world/describe-message.ts';
import type { Host } from '../world/host.ts';
import type { World } from '../world/world.ts';
import { placementOn, type Stored, type StoredRunHost } from './stored.ts';

const taskOf = ({ work }: RunRecord) => ('task' in work ? work.task : undefined);
const keyOf = ({ run, host }: Pick<StoredRunHost, 'run' | 'host'>) => `${run} ${host}`;
const wordOf = ({ status, stdout }: Pick<RunReport, 'status' | 'stdout'>) => JSON.stringify([status, stdout]);
const readsDrains = (stored: Stored, name: string) =>
  stored.hosts.has(name) &&
  placementOn(stored.hosts.get(name))?.assignments.some(({ policy }) => policy === 'balancer');

interface KnownRun {
  record: RunRecord;
  hosts: Set<string>;
  /** For each host, the step of the simulation in which it began, and the last in which it did something. */
  spans: Map<string, { from: number; to: number }>;
}

/** Invariants 13 to 15. What ran is taken from the machines, and never from a report. */
export class Runs {
  /** Those that a restore has taken away included. */
  readonly #known = new Map<string, KnownRun>();
  /** By run and host: the final report that reached a server, and every result that was ever durable. */
  readonly #arrived = new Map<string, string>();
  readonly #everStored = new Set<string>();
  /** By run and host: the balancers, when the run drained the host. */
  readonly #readers = new Map<string, string[]>();
  /** Hosts that an operator has undrained, and so put back in service whatever a run is doing. */
  readonly undrained = new Set<string>();

  constructor(private readonly world: World) {}

  committed(before: Stored, after: Stored): void {
    const { oracle, chance, trace } = this.world;
    if (after.drained !== before.drained) oracle.plans.disturb();
    if (after.runHosts === before.runHosts && after.runs === before.runs) return;
    for (const record of after.runs.values()) {
      if (!this.#known.has(record.id)) this.#started(record, after);
      const drained = [...after.hosts.values()].filter(({ drain }) =>
        drain?.holders.some(({ run }) => run === record.id),
      );
      if (drained.length > record.batch) oracle.broken(15, `Run ${record.id} drains ${drained.length} hosts at once.`);
    }
    const earlier = new Map(before.runHosts.map((row) => [keyOf(row), row]));
    for (const row of after.runHosts) {
      const [key, was] = [keyOf(row), earlier.get(keyOf(row))];
      if (!this.#known.get(row.run)?.hosts.has(row.host)) oracle.broken(13, `${row.host} joins run ${row.run} late.`);
      if (was?.reported && wordOf(was) !== wordOf(row)) oracle.broken(14, `The result of ${key} was rewritten.`);
      if (row.reported) this.#everStored.add(`${key} ${wordOf(row)}`);
      if (row.drained && !was?.drained)
        this.#readers.set(
          key,
          [...after.hosts.keys()].filter((name) => readsDrains(after, name)),
        );
      if (row.phase !== was?.phase || row.status !== was.status)
        trace.note('store', `run ${key} is ${row.status}, ${row.phase}. ${row.message ?? ''}`);
      if (row.status === was?.status) continue;
      chance.count(`run: ${row.status}`);
      oracle.broken(14, this.#untrue(row));
    }
  }

  serverReceived(host: string, message: Message): void {
    if (message.type !== 'run-report' || message.report.status === 'running') return;
    this.#arrived.set(keyOf({ run: message.report.run, host }), wordOf(message.report));
  }

  serverSent(host: string, message: Message): void {
    if (message.type !== 'run-ack') return;
    const { oracle } = this.world;
    const key = keyOf({ run: message.run, host });
    // The result of a run that a restore has taken away is wanted by no one, and a twin's may have come first.
    if (!oracle.stored.runs.has(message.run) || this.#hasTwoPasts(host)) return;
    const isStored = [...this.#everStored].some((each) => each.startsWith(`${key} `));
    if (!isStored)
      oracle.broken(14, `The result of ${key}, ${this.#arrived.get(key)}, was acknowledged, and is not durable.`);
  }

  /** The returned function is called if the command gets to its end, with whether it succeeded. */
  commandStarts(host: Host, run: string, command: string): (succeeded: boolean) => void {
    const { oracle } = this.world;
    const { label, name, machine } = host;
    const known = this.#known.get(run);
    if (!known?.hosts.has(name)) {
      oracle.broken(13, `${label} is not among the hosts of run ${run}, and runs "${command}".`);
      return () => {};
    }
    const commands = commandsOf(taskOf(known.record));
    const previous = commands[commands.indexOf(command) - 1];
    // With both the store and the journal gone back, nothing remembers the run.
    const isForgotten = oracle.hasBeenRestored && host.witness.hasLostHistory;
    if (machine.ran.has(`${run} ${command}`) && !isRepeatable(command) && !isForgotten)
      oracle.broken(13, `${label} starts "${command}" of run ${run} again.`);
    if (previous && machine.ran.get(`${run} ${previous}`) !== 'succeeded' && !isForgotten)
      oracle.broken(13, `${label} starts "${command}" of run ${run}, though "${previous}" has not succeeded.`);
    machine.ran.set(`${run} ${command}`, 'started');
    this.#works(host, known);
    if (command === 'stop') oracle.broken(15, this.#stillServed(host, run));
    return (succeeded) => {
      if (succeeded) machine.ran.set(`${run} ${command}`, 'succeeded');
      this.#works(host, known);
    };
  }

  #started(record: RunRecord, stored: Stored): void {
    const { oracle, chance } = this.world;
    const { id, target, by, startedAt } = record;
    const hosts = stored.runHosts.flatMap(({ run, host }) => (run === id ? host : []));
    const matches = (name: string) =>
      ['all', name, stored.hosts.get(name)?.labels.role].includes(target) ||
      oracle.relabelled.has(name) ||
      !stored.hosts.has(name);
    const stranger = hosts.find((name) => !matches(name));
    if (stranger) oracle.broken(13, `Run ${id} is for ${target}, and includes ${stranger}.`);
    if (by === 'schedule') {
      chance.count('scheduled run');
      const minuteOf = (time: number) => Math.floor(time / 60_000);
      const twin = [...stored.runs.values()].find(
        (other) => other.id !== id && other.by === by && minuteOf(other.startedAt) === minuteOf(startedAt),
      );
      if (twin && this.#clocksAreRight)
        oracle.broken(13, `The schedule starts both ${twin.id} and ${id} in one minute.`);
    }
    this.#known.set(id, { record, hosts: new Set(hosts), spans: new Map() });
  }

  get #clocksAreRight(): boolean {
    const { counts } = this.world.chance;
    return !counts.has('clock jump on a server') && !counts.has('clock jump on a host');
  }

  /** A clone, or a machine that went back to a snapshot, has a second account of what it did. */
  #hasTwoPasts(name: string): boolean {
    return this.world.hosts.some((host) => host.name === name && host.witness.hasLostHistory);
  }

  #untrue({ run, host: name, status }: StoredRunHost): string | undefined {
    const host = this.world.hosts.find(({ label }) => label === name);
    const known = this.#known.get(run);
    if (!host || !known || this.#hasTwoPasts(name)) return undefined;
    const outcomes = commandsOf(taskOf(known.record)).map((command) => host.machine.ran.get(`${run} ${command}`));
    if (status === 'succeeded' && outcomes.some((outcome) => outcome !== 'succeeded'))
      return `Run ${run} has succeeded on ${name}, whose commands came to ${outcomes}.`;
    const deniesIt = status === 'skipped' || status === 'expired';
    if (deniesIt && outcomes[0] && !this.world.oracle.hasBeenRestored)
      return `Run ${run} calls ${name} ${status}, though it had begun there.`;
    return undefined;
  }

  /** A host keeps its place from its first command to its last, also while its agent is away between two. */
  #works({ name, label }: Host, { record, spans }: KnownRun): void {
    const { oracle, timeline } = this.world;
    if (this.#hasTwoPasts(name) || !oracle.stored.hosts.has(name)) return;
    spans.set(name, { from: spans.get(name)?.from ?? timeline.steps, to: timeline.steps });
    // A store that went back has lost who had a place, and a deadline means nothing between clocks that differ.
    if (oracle.hasBeenRestored || !this.#clocksAreRight) return;
    for (const { from: moment } of spans.values()) {
      const busy = [...spans].flatMap(([host, { from, to }]) => (from <= moment && moment <= to ? host : []));
      if (busy.length > record.batch)
        oracle.broken(
          15,
          `With ${label}, run ${record.id} has been at work on ${busy} at once. Its batch is ${record.batch}.`,
        );
    }
  }

  #stillServed({ name }: Host, run: string): string | undefined {
    const { oracle, hosts, chance } = this.world;
    if (this.undrained.has(name) || oracle.hasBeenRestored || this.#hasTwoPasts(name)) return undefined;
    const readers = this.#readers.get(keyOf({ run, host: name }));
    if (!readers) return `${name} is stopped by run ${run}, which never drained it.`;
    chance.count('stop of a drained host');
    // A stated limit: a host that was relabelled out of the balancers' target has no readers left to wait for.
    if (oracle.relabelled.has(name) && oracle.stored.hosts.get(name)?.labels.role !== 'web') return undefined;
    const sender = hosts.find(
      ({ label, machine }) =>
        readers.includes(label) &&
        readsDrains(oracle.stored, label) &&
        !this.#hasTwoPasts(label) &&
        machine.balancing?.includes(` ${name}=`),
    );
    return sender && `${name} is stopped by run ${run}, while ${sender.label} balances ${sender.machine.balancing}.`;
  }
}
