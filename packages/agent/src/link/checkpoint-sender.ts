import type { Cancel, Clock } from '@trueup/shared/clock';
import type { JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { AgentReport, Checkpoint, Operation, PolicyReport } from '@trueup/shared/protocol/report';
import type { UpdatesReport } from '@trueup/shared/protocol/updates';
import type { Enforcer } from '../engine/enforcer.ts';
import type { Connection } from './connection.ts';
import { fitCheckpoint } from './fit-message.ts';

export interface Packages {
  /** The SHA-256 of the canonical JSON of `versions`. */
  digest: string;
  versions: Record<string, string>;
}

/** A host's reportable state at one moment. An unchanged part is the same object as in the snapshot before. */
export interface Snapshot {
  agent: AgentReport;
  policies: PolicyReport[];
  facts: JsonObject | undefined;
  packages: Packages | undefined;
  updates: UpdatesReport | undefined;
}

type CheckpointContent = Omit<Checkpoint, 'type' | 'epoch' | 'connection' | 'seq'>;

/** What has changed since the `acknowledged` snapshot, or undefined if nothing has. Without one, everything. */
function checkpointContent(
  acknowledged: Snapshot | undefined,
  now: Snapshot,
  operations: Operation[],
  storedPackagesDigest: string | undefined,
): CheckpointContent | undefined {
  const { agent, facts, updates } = now;
  const packages = now.packages?.digest === storedPackagesDigest ? undefined : now.packages?.versions;
  if (!acknowledged)
    return { full: true, agent, policies: now.policies, removed: [], operations, facts, packages, updates };

  const known = new Set(acknowledged.policies);
  const kept = new Set(now.policies.map(policyKey));
  const delta = {
    full: false,
    agent,
    policies: now.policies.filter((report) => !known.has(report)),
    removed: acknowledged.policies
      .filter((report) => !kept.has(policyKey(report)))
      .map(({ namespace, policy }) => ({ namespace, policy })),
    operations,
    facts: facts === acknowledged.facts ? undefined : facts,
    packages,
    updates: updates === acknowledged.updates ? undefined : updates,
  };
  const hasChanges =
    delta.policies.length + delta.removed.length + operations.length > 0 || delta.facts || packages || delta.updates;
  return hasChanges || JSON.stringify(agent) !== JSON.stringify(acknowledged.agent) ? delta : undefined;
}

export interface CheckpointSenderOptions {
  welcome: ServerMessages['welcome'];
  connection: Connection;
  enforcer: Enforcer;
  snapshot(): Snapshot;
  clock: Clock;
  /** Called when the server has stored a checkpoint. */
  onStored(): void;
}

interface InFlight {
  snapshot: Snapshot;
  operations: string[];
  /** False if more operations were waiting than fitted into this checkpoint. */
  complete: boolean;
  cancelTimeout: Cancel;
}

/** Changes within this time share one checkpoint. */
const debounceMs = 5;
/** While a catalog is being applied, progress is reported this often. Its end is reported at once. */
const progressMs = 500;
const ackTimeoutMs = 2 * 60_000;

/** Sends the checkpoints of one session: a full one, then deltas, with one in flight at a time. */
export class CheckpointSender {
  #seq = 0;
  #acknowledged: Snapshot | undefined;
  #packagesDigest: string | undefined;
  #inFlight: InFlight | undefined;
  #changedAt: number | undefined;
  #timer: { due: number; cancel: Cancel } | undefined;

  constructor(private readonly options: CheckpointSenderOptions) {
    this.#packagesDigest = options.welcome.packagesDigest;
  }

  changed(): void {
    this.#changedAt ??= this.options.clock.elapsed();
    if (!this.#inFlight) this.#wakeIn(debounceMs);
  }

  /** Sends what the server lacks, unless a checkpoint is in flight. */
  flush(): void {
    if (this.#inFlight) return;
    const { welcome, connection, enforcer, clock } = this.options;
    this.#changedAt = undefined;
    const snapshot = this.options.snapshot();
    const waiting = enforcer.unacknowledged(limits.operationsPerCheckpoint);
    const content = checkpointContent(this.#acknowledged, snapshot, waiting, this.#packagesDigest);
    if (!content) return;
    const header = { type: 'checkpoint', epoch: welcome.epoch, connection: welcome.connection } as const;
    const { checkpoint, text } = fitCheckpoint({ ...header, seq: ++this.#seq, ...content });
    const operations = checkpoint.operations.map(({ id }) => id);
    this.#inFlight = {
      snapshot,
      operations,
      complete: operations.length === waiting.length && waiting.length < limits.operationsPerCheckpoint,
      cancelTimeout: clock.after(ackTimeoutMs, () => this.#startOver()),
    };
    connection.sendText(text);
  }

  ack({ epoch, connection, seq, verdict, reboot }: ServerMessages['ack']): void {
    const { welcome } = this.options;
    if (epoch !== welcome.epoch || connection !== welcome.connection || seq !== this.#seq || !this.#inFlight) return;
    switch (verdict) {
      case 'accept':
      case 'duplicate':
        this.#stored(this.#inFlight, reboot);
        break;
      case 'gap':
        this.#startOver();
        break;
      case 'stale':
        this.options.connection.end({ code: 'stale', message: 'The server knows of a newer connection.' });
        break;
    }
  }

  stop(): void {
    this.#timer?.cancel();
    this.#inFlight?.cancelTimeout();
  }

  #stored({ snapshot, operations, complete, cancelTimeout }: InFlight, agreedReboot: string | undefined): void {
    cancelTimeout();
    this.#inFlight = undefined;
    this.#acknowledged = snapshot;
    this.#packagesDigest = snapshot.packages?.digest ?? this.#packagesDigest;
    if (operations.length > 0) this.options.enforcer.acknowledge(operations);
    const { reboot } = snapshot.agent;
    if (reboot?.deadline !== undefined) this.options.enforcer.rebootAnswered(reboot.id, reboot.id === agreedReboot);
    this.options.onStored();
    if (!complete) this.flush();
    else if (this.#changedAt !== undefined) this.#wakeIn(debounceMs);
  }

  /** Makes the next checkpoint a full one, which the server accepts whichever of the earlier ones it has stored. */
  #startOver(): void {
    this.#inFlight?.cancelTimeout();
    this.#inFlight = undefined;
    this.#acknowledged = undefined;
    this.changed();
  }

  #wakeIn(ms: number): void {
    const { clock } = this.options;
    const due = clock.elapsed() + ms;
    if (this.#timer && this.#timer.due <= due) return;
    this.#timer?.cancel();
    this.#timer = { due, cancel: clock.after(ms, () => this.#wake()) };
  }

  #wake(): void {
    const { clock, enforcer } = this.options;
    this.#timer = undefined;
    if (this.#changedAt === undefined) return;
    const { appliedVersion, catalog } = enforcer.agentReport();
    const waitMs = appliedVersion < (catalog?.version ?? 0) ? this.#changedAt + progressMs - clock.elapsed() : 0;
    if (waitMs >= 1) this.#wakeIn(waitMs);
    else this.flush();
  }
}
