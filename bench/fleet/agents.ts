// The load generator: a process full of agents, each with the real link, its own identity and its own TLS socket.
import assert from 'node:assert/strict';
import { enrolOnce } from '@trueup/agent/identity/enrol';
import type { IdentityStore } from '@trueup/agent/identity/identity';
import { Link } from '@trueup/agent/link/link';
import type { Dial } from '@trueup/agent/transport/transport';
import { dialWebSocket } from '@trueup/agent/transport/web-socket';
import { systemClock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { canonicalJson, type JsonObject } from '@trueup/shared/json';
import { silentLog } from '@trueup/shared/log';
import { ConnectionPool } from '@trueup/shared/outbound/route';
import { builtInTypes } from '@trueup/shared/resources/built-in';
import pLimit from 'p-limit';
import { MemoryMachine } from './memory-machine.ts';
import { paced } from './paced-dial.ts';
import { serveCalls } from './remote-calls.ts';
import * as workload from './workload.ts';

interface Agent {
  index: number;
  machine: MemoryMachine;
  setFacts(facts: JsonObject): void;
}

const joiningAtOnce = 128;
const types = Object.fromEntries([...builtInTypes].map(([name, { version }]) => [name, version]));
const packages = { digest: sha256(canonicalJson(workload.installedPackages)), versions: workload.installedPackages };
const keptNowhere: IdentityStore = { load: async () => undefined, save: async () => {} };

const agents: Agent[] = [];
/** Messages that arrived, since they were last read. */
let received = { welcomes: 0, catalogs: 0 };
/** Each is told when a server acknowledges a checkpoint of that agent. */
const watchers = new Map<number, () => void>();
let awaited: Promise<unknown> = Promise.resolve();

const pacedDial = paced(dialWebSocket);
const dial: Dial = (endpoint, listener) =>
  pacedDial(endpoint, {
    ...listener,
    onMessage(text) {
      if (text.startsWith('{"type":"welcome"')) received.welcomes++;
      if (text.startsWith('{"type":"catalog"')) received.catalogs++;
      listener.onMessage(text);
    },
  });

/** Resolves once the condition holds, and a server has acknowledged all that the agent did. */
function whenStored({ index, machine }: Agent, holds: (machine: MemoryMachine) => boolean): Promise<void> {
  return new Promise((resolve) => {
    watchers.set(index, () => {
      if (machine.unacknowledged(1).length > 0 || !holds(machine)) return;
      watchers.delete(index);
      resolve();
    });
  });
}

async function join(index: number, token: string, pool: ConnectionPool): Promise<void> {
  const name = workload.hostName(index);
  const identity = await enrolOnce({ token, name, store: keptNowhere, clock: systemClock, agent: pool });
  const machine = new MemoryMachine(types);
  let facts = workload.factsOf(index);
  let factsChanged = (): void => {};
  const link = new Link({
    ...{ identity, dial, store: keptNowhere, enforcer: machine, clock: systemClock, log: silentLog },
    facts: { facts: () => facts, packages: () => packages, onChange: (listener) => (factsChanged = listener) },
    download: async (blobs) => assert.equal(blobs.length, 0),
    onStored: () => watchers.get(index)?.(),
  });
  const agent: Agent = {
    index,
    machine,
    setFacts(next) {
      facts = next;
      factsChanged();
    },
  };
  agents[index] = agent;
  link.start();
  await whenStored(agent, ({ files }) => files.size === workload.resourcesPerHost);
}

const methods = {
  /** Resolves when every new host has converged on the site that is there. */
  async growTo(count: number, token: string): Promise<void> {
    const indexes = Array.from({ length: count - agents.length }, (_, offset) => agents.length + offset);
    // Enrolment is only the set-up, and two more handshakes for each host would be most of the run.
    const pool = new ConnectionPool();
    await pLimit(joiningAtOnce).map(indexes, (index) => join(index, token, pool));
    pool.close();
  },

  /** `awaited` then waits until every machine has the right content, and its checkpoint is acknowledged. */
  expectRelease({ release, perHost }: workload.SiteShape): void {
    const path = perHost ? workload.ownPath : workload.sharedPath;
    const arrivals = agents.map((agent) => {
      const content = perHost ? workload.ownContent(agent.index, release) : workload.sharedContent(release);
      return whenStored(agent, ({ files }) => files.get(path)?.content === content);
    });
    awaited = Promise.all(arrivals);
  },

  /** `awaited` then waits until every agent has a new epoch, with a checkpoint acknowledged in it. */
  expectReturn(): void {
    const returns = agents.map((agent) => {
      const before = agent.machine.epoch();
      return whenStored(agent, (machine) => machine.epoch() > before);
    });
    awaited = Promise.all(returns);
  },

  awaited: async (): Promise<void> => void (await awaited),

  editByHand(indexes: number[]): void {
    for (const index of indexes) agents[index]?.machine.files.set(workload.driftedPath, { content: 'edited\n' });
  },

  async repair(indexes: number[]): Promise<void> {
    const edited = indexes.flatMap((index) => agents[index] ?? []);
    await Promise.all(edited.flatMap((agent) => [whenStored(agent, () => true), agent.machine.checkNow()]));
  },

  /** Changes the fact that a blocked policy requires. Resolves with the milliseconds until its effect is stored. */
  async unblock(index: number): Promise<number> {
    const agent = agents[index];
    assert(agent && !agent.machine.files.has(workload.unblockedPath));
    const started = performance.now();
    agent.setFacts(workload.factsOf(index, true));
    await whenStored(agent, ({ files }) => files.has(workload.unblockedPath));
    return performance.now() - started;
  },

  /** The different numbers of commands that the machines have run. */
  commandsRun: (): number[] => [...new Set(agents.map(({ machine }) => machine.runs.started))],

  takeReceived(): typeof received {
    const counted = received;
    received = { welcomes: 0, catalogs: 0 };
    return counted;
  },
};

export type Agents = typeof methods;
serveCalls(methods);
