import type { Hold } from '@trueup/shared/protocol/catalog';
import type { Checkpoint } from '@trueup/shared/protocol/report';
import type { TeamWish, Wish } from '../sites.ts';
import type { Message } from '../world/describe-message.ts';
import type { World } from '../world/world.ts';
import { wronglyBlocked } from './blocked.ts';
import { Canaries } from './canaries.ts';
import { Evidence } from './evidence.ts';
import { StagedInputs } from './inputs.ts';
import { Moves } from './moves.ts';
import { narrate } from './narrate.ts';
import { Plans } from './plans.ts';
import { checkpointKey, wentBack } from './positions.ts';
import { Reboots } from './reboots.ts';
import { movedBeforeItsStep, wentOnWrongly } from './rollouts.ts';
import { Runs } from './runs.ts';
import { rewroteHistory, untrueHold } from './status.ts';
import { readStored, type Stored } from './stored.ts';
import { movedOutsideWindow } from './windows.ts';
import { WishHistory } from './wishes.ts';
import { commandOf } from './witness.ts';

export const invariants = {
  0: 'Nothing throws that no fault explains',
  1: 'Catalogs and checkpoints never go back',
  2: 'An acknowledged operation is stored exactly once',
  3: 'A change that notifies is followed by a run',
  4: 'A run-once command never runs twice by itself',
  5: 'Blocked work is listed once, and never forgotten',
  6: 'A rollout passes only healthy steps',
  7: 'Once faults stop, every host converges and the server knows it',
  8: "Nothing leaves a machine unless the operator's wish says so",
  9: 'Every operation that an apply causes was in its plan',
  10: 'An unproven change is on no more hosts than its canaries',
  11: 'No rollout moves a host outside a window',
  12: 'The status is true',
  13: "A run's steps start at most once, in order, and only on its hosts",
  14: "A run's result is true, and durable once it is acknowledged",
  15: 'A run never has more hosts down or drained than its batch',
  16: "A policy's reboots take turns, and each has a cause",
};

export interface Violation {
  invariant: keyof typeof invariants;
  message: string;
}

/** Judges from the wire, the machines and the store's rows. It calls none of the product's decisions. */
export class Oracle {
  violation: Violation | undefined;
  stored: Stored;
  /** By the digest of their site. */
  readonly wishes = new Map<string, Wish | TeamWish>();
  readonly history = new WishHistory();
  readonly plans: Plans;
  readonly moves = new Moves();
  readonly evidence: Evidence;
  readonly canaries: Canaries;
  readonly inputs: StagedInputs;
  readonly runs: Runs;
  readonly reboots: Reboots;
  /** Those that a restore has taken away included. */
  readonly everStored = new Set<string>();
  hasBeenRestored = false;
  /** The serial of the newest wish that the operator may have promoted. */
  readonly promotions = { upTo: 0, underWay: 0 };
  /** Each host that has taken a step, with the serial of that step's wish. */
  readonly stepped = new Set<string>();
  readonly relabelled = new Set<string>();
  /** Each host that an operator is resuming, with the author whose holds are to end, or `undefined` for all. */
  readonly resuming = new Set<{ host: string; by: string | undefined }>();
  readonly #arrived = new Map<string, Checkpoint>();
  /** By catalog id. `known` has the ids that the store had, each time that it was sent. */
  readonly sent = new Map<
    string | undefined,
    { retryAt: number; resyncedAt: number; holds: Hold[]; known: Set<string>[] }
  >();
  /** Interrupted runs that an operator has asked for again. A host that went back to a snapshot may not know yet. */
  readonly #retried = new Set<string>();
  readonly #commandsAtWelcome = new Map<string, Set<string>>();

  constructor(private readonly world: World) {
    this.plans = new Plans(world);
    this.evidence = new Evidence(world.timeline);
    this.canaries = new Canaries(world);
    this.inputs = new StagedInputs(world);
    this.runs = new Runs(world);
    this.reboots = new Reboots(world);
    this.stored = readStored(world.database, this.wishes);
  }

  broken(invariant: Violation['invariant'], message: string | undefined): void {
    if (message === undefined || this.violation) return;
    this.violation = { invariant, message };
    this.world.trace.note('ORACLE', `invariant ${invariant} is broken: ${message}`);
  }

  unexpected(who: string, error: unknown): void {
    this.broken(0, `${who}: ${error instanceof Error ? error.stack : error}`);
  }

  /** Only a commit changes what is durable, so the store's invariants are checked here. `wallTime` is the writer's. */
  committed(written: Set<string>, wallTime: number): void {
    const before = this.stored;
    const after = readStored(this.world.database, this.wishes, { stored: before, written });
    this.stored = after;
    narrate(this.world, before, after);
    if (after.hosts !== before.hosts) this.history.committed(before, after);
    this.plans.committed(before, after);
    this.broken(1, wentBack(before, after, this.#arrived));
    if (after.operations !== before.operations) this.#checkOperations(before, after);
    this.broken(5, wronglyBlocked(after));
    const moves = after.hosts === before.hosts ? [] : this.moves.committed(before, after, wallTime);
    this.broken(10, this.canaries.committed(after, moves));
    this.broken(10, this.inputs.committed(before, after));
    for (const move of moves) this.broken(11, movedOutsideWindow(after, move));
    this.broken(6, wentOnWrongly(before, this));
    for (const move of moves) this.broken(6, movedBeforeItsStep(this, move));
    if (after.hosts !== before.hosts) this.broken(12, untrueHold(before, this.world, wallTime));
    this.broken(12, rewroteHistory(before, after));
    this.runs.committed(before, after);
    for (const [name, { connection, desired }] of after.hosts) {
      if (desired.retryAt > (before.hosts.get(name)?.desired.retryAt ?? 0)) this.#noteRetry(name);
      if (connection !== before.hosts.get(name)?.connection) this.#commandsAtWelcome.set(connection, this.#ranOn(name));
    }
  }

  storeReplaced(): void {
    this.stored = readStored(this.world.database, this.wishes);
    this.hasBeenRestored = true;
    this.moves.storeReplaced(this.stored);
    this.plans.disturb();
  }

  serverReceived(host: string, message: Message): void {
    this.runs.serverReceived(host, message);
    if (message.type === 'checkpoint') this.#arrived.set(checkpointKey(message), message);
  }

  serverSent(host: string, message: Message): void {
    this.runs.serverSent(host, message);
    if (message.type === 'catalog') {
      const { id, retryAt, resyncedAt = 0, holds } = message.catalog;
      this.sent.set(id, {
        retryAt,
        resyncedAt,
        holds,
        known: [...(this.sent.get(id)?.known ?? []), this.stored.issued],
      });
    }
    if (message.type === 'refusal') this.world.chance.count(`refusal: ${message.code}`);
    if (message.type !== 'ack') return;
    this.world.chance.count(`checkpoint: ${message.verdict}`);
    if (message.verdict !== 'accept' && message.verdict !== 'duplicate') return;
    const lost = this.#arrived.get(checkpointKey(message))?.operations.find(({ id }) => !this.everStored.has(id));
    this.broken(2, lost && `${host}'s operation ${lost.id} was acknowledged, and is not durable.`);
  }

  forgottenByAgent(host: string, ids: string[]): void {
    const lost = ids.find((id) => !this.everStored.has(id));
    this.broken(2, lost && `${host} forgot its operation ${lost}, which was never stored.`);
  }

  mayBePromoted({ serial }: Wish): boolean {
    return this.promotions.underWay > 0 || serial <= this.promotions.upTo;
  }

  commandsAtWelcome(connection: string): Set<string> {
    return this.#commandsAtWelcome.get(connection) ?? new Set();
  }

  #noteRetry(name: string): void {
    for (const { host, id, outcome } of this.stored.operations)
      if (host === name && outcome === 'unknown') this.#retried.add(id);
  }

  #ranOn(name: string): Set<string> {
    const ran = this.stored.operations.filter(
      ({ host, id, outcome }) => host === name && outcome !== 'failed' && !this.#retried.has(id),
    );
    return new Set(ran.map(({ namespace, record }) => commandOf({ ...JSON.parse(record), namespace })));
  }

  #checkOperations(before: Stored, after: Stored): void {
    const ids = new Set(after.operations.map(({ id }) => id));
    const gone = before.operations.find(({ id }) => !ids.has(id));
    if (ids.size < after.operations.length) this.broken(2, 'An operation is stored twice.');
    this.broken(2, gone && `${gone.host}'s operation ${gone.id} is no longer stored.`);
    for (const id of ids) this.everStored.add(id);
  }
}
