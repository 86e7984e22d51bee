// How the command line and the dashboard both put together the hosts of a run that have the same result.
import type { RunHost, RunStatus } from './runs.ts';

/** All of a host's result that another host can have too. */
export interface Outcome extends Pick<RunHost, 'status' | 'message' | 'exitCode' | 'stdout' | 'stderr' | 'steps'> {
  /** The run came to the host, so something may have changed there. */
  began: boolean;
}

export interface ResultGroup {
  /** It stays the same while hosts join the group. */
  id: number;
  outcome: Outcome;
  /** In name order. */
  hosts: string[];
}

/** From the best news to the worst. */
export const runStatuses: RunStatus[] = [
  'succeeded',
  'running',
  'waiting',
  'skipped',
  'expired',
  'cancelled',
  'unknown',
  'timed-out',
  'failed',
];

/** The statuses with which a host can be left drained. */
export const leftDrained: RunStatus[] = ['failed', 'timed-out', 'unknown', 'cancelled'];

export const isUnfinished = (status: RunStatus): boolean => status === 'waiting' || status === 'running';

export function outcomeOf({ status, message, exitCode, stdout, stderr, steps, startedAt }: RunHost): Outcome {
  const began = status === 'cancelled' ? startedAt !== undefined : !['waiting', 'skipped', 'expired'].includes(status);
  return { status, message, exitCode, stdout, stderr, steps, began };
}

const textsOf = ({ stdout, stderr, ...rest }: Outcome): string[] => [stdout, stderr, JSON.stringify(rest)];

/**
 * FNV-1a. The texts can't be a Map's keys themselves: V8 hashes a long string by its length alone, and outputs that were
 * cut to the limit all have one length, so each would be compared with every other.
 */
function hashOf(texts: string[]): number {
  let hash = 0x811c9dc5;
  for (const text of texts) {
    for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  }
  return hash;
}

interface Members {
  id: number;
  outcome: Outcome;
  texts: string[];
  hosts: Set<string>;
}

/** Collects results as they come. An output is kept once, however many hosts printed it. */
export class RunResults {
  readonly #byHash = new Map<number, Members[]>();
  readonly #byHost = new Map<string, Members>();
  readonly #drained = new Set<string>();
  #nextId = 0;

  constructor(hosts: RunHost[] = []) {
    this.add(hosts);
  }

  /** A host's later result replaces its earlier one. */
  add(hosts: RunHost[]): void {
    for (const host of hosts) {
      this.#byHost.get(host.name)?.hosts.delete(host.name);
      const members = this.#membersFor(outcomeOf(host));
      members.hosts.add(host.name);
      this.#byHost.set(host.name, members);
      if (host.drained) this.#drained.add(host.name);
      else this.#drained.delete(host.name);
    }
  }

  has(host: string): boolean {
    return this.#byHost.has(host);
  }

  /** The hosts that the run drained, and that still are. */
  drained(): string[] {
    return [...this.#drained].sort();
  }

  /** Successes come first and failures last. Within a status, the largest group comes first. */
  groups(): ResultGroup[] {
    const rank = ({ outcome }: ResultGroup): number => runStatuses.indexOf(outcome.status);
    return [...new Set(this.#byHost.values())]
      .map(({ id, outcome, hosts }) => ({ id, outcome, hosts: [...hosts].sort() }))
      .sort((a, b) => rank(a) - rank(b) || b.hosts.length - a.hosts.length || (firstOf(a) < firstOf(b) ? -1 : 1));
  }

  #membersFor(outcome: Outcome): Members {
    const texts = textsOf(outcome);
    const hash = hashOf(texts);
    const bucket = this.#byHash.get(hash) ?? [];
    const known = bucket.find((members) => members.texts.every((text, at) => text === texts[at]));
    if (known) return known;
    const members = { id: this.#nextId++, outcome, texts, hosts: new Set<string>() };
    this.#byHash.set(hash, [...bucket, members]);
    return members;
  }
}

const firstOf = ({ hosts }: ResultGroup): string => hosts[0] ?? '';
