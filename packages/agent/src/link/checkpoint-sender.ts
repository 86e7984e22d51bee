import type { Cancel, Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { Enforcer } from '../engine/enforcer.ts';
import { checkpointContent, type Snapshot } from './checkpoint-content.ts';
import type { Connection } from './connection.ts';
import { fitCheckpoint } from './fit-message.ts';

export interface CheckpointSenderOptions {
  welcome: ServerMessages['welcome'];
  connection: Connection;
  enforcer: Enforcer;
  snapshot(): Snapshot;
  clock: Clock;
  /** The server has stored a checkpoint. */
  onStored(): void;
}

interface InFlight {
  snapshot: Snapshot;
  operations: string[];
  /** Its operations were all that waited. */
  complete: boolean;
  cancelTimeout: Cancel;
}

/** Changes that come together leave together. */
const gatherMs = 5;
/** While a catalog is being applied, progress is reported this often. Its end is reported at once. */
const progressMs = 500;
const ackPatienceMs = 2 * 60_000;

/** The checkpoints of one epoch: a full one, then deltas, with one in flight at a time. */
export class CheckpointSender {
  readonly #options: CheckpointSenderOptions;
  #seq = 0;
  #acknowledged: Snapshot | undefined;
  #packagesDigest: string | undefined;
  #inFlight: InFlight | undefined;
  #changedAt: number | undefined;
  #timer: { due: number; cancel: Cancel } | undefined;

  constructor(options: CheckpointSenderOptions) {
    this.#options = options;
    this.#packagesDigest = options.welcome.packagesDigest;
  }

  changed(): void {
    this.#changedAt ??= this.#options.clock.elapsed();
    if (!this.#inFlight) this.#wakeIn(gatherMs);
  }

  /** Sends what the server lacks, unless a checkpoint is in flight. */
  flush(): void {
    if (this.#inFlight) return;
    const { welcome, connection, enforcer, clock } = this.#options;
    this.#changedAt = undefined;
    const snapshot = this.#options.snapshot();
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
      cancelTimeout: clock.after(ackPatienceMs, () => this.#startOver()),
    };
    connection.sendText(text);
  }

  ack({ epoch, connection, seq, verdict }: ServerMessages['ack']): void {
    const { welcome } = this.#options;
    if (epoch !== welcome.epoch || connection !== welcome.connection || seq !== this.#seq || !this.#inFlight) return;
    switch (verdict) {
      case 'accept':
      case 'duplicate':
        this.#stored(this.#inFlight);
        break;
      case 'gap':
        this.#startOver();
        break;
      case 'stale':
        this.#options.connection.end({ code: 'stale', message: 'The server knows of a newer connection.' });
        break;
    }
  }

  stop(): void {
    this.#timer?.cancel();
    this.#inFlight?.cancelTimeout();
  }

  #stored({ snapshot, operations, complete, cancelTimeout }: InFlight): void {
    cancelTimeout();
    this.#inFlight = undefined;
    this.#acknowledged = snapshot;
    this.#packagesDigest = snapshot.packages?.digest ?? this.#packagesDigest;
    if (operations.length > 0) this.#options.enforcer.acknowledge(operations);
    this.#options.onStored();
    if (!complete) this.flush();
    else if (this.#changedAt !== undefined) this.#wakeIn(gatherMs);
  }

  /** The server takes a full checkpoint after any earlier one, whichever of them it has. */
  #startOver(): void {
    this.#inFlight?.cancelTimeout();
    this.#inFlight = undefined;
    this.#acknowledged = undefined;
    this.changed();
  }

  #wakeIn(ms: number): void {
    const { clock } = this.#options;
    const due = clock.elapsed() + ms;
    if (this.#timer && this.#timer.due <= due) return;
    this.#timer?.cancel();
    this.#timer = { due, cancel: clock.after(ms, () => this.#wake()) };
  }

  #wake(): void {
    const { clock, enforcer } = this.#options;
    this.#timer = undefined;
    if (this.#changedAt === undefined) return;
    const { appliedVersion, catalog } = enforcer.agentReport();
    const waitMs = appliedVersion < (catalog?.version ?? 0) ? this.#changedAt + progressMs - clock.elapsed() : 0;
    if (waitMs >= 1) this.#wakeIn(waitMs);
    else this.flush();
  }
}
