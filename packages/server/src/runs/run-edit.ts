import { type DrainRepositories, drainHosts, undrainHosts } from '../drains/set-draining.ts';
import { isFinal, type RunHostRow, type RunOutput, type RunRecord, taskKeyOf } from '../model/run.ts';
import type { Tx } from '../store/store.ts';

export type RunRepositories = 'runs' | 'namespaces' | DrainRepositories;

function add<Key extends string>(counts: Partial<Record<Key, number>>, key: Key, amount: number): void {
  const count = (counts[key] ?? 0) + amount;
  if (count === 0) delete counts[key];
  else counts[key] = count;
}

/** Changes to one run within one write. It keeps the run's counts true, and makes the drains and hints that its rows call for. */
export class RunEdit {
  readonly #unsaved = new Map<string, { row: RunHostRow; output?: string }>();
  /** The hosts that have a new order. */
  readonly #toTell: string[] = [];
  readonly #toDrain: string[] = [];
  /** By the run that holds the drain. */
  readonly #toUndrain = new Map<string, string[]>();
  #stored: string;

  /** `isNew`: the store doesn't have the run yet. */
  constructor(
    readonly tx: Tx<RunRepositories>,
    readonly run: RunRecord,
    isNew = false,
  ) {
    this.#stored = isNew ? '' : JSON.stringify(run);
  }

  /** `before` is undefined for a new row. It returns the row as it will be stored. */
  put(before: RunHostRow | undefined, after: RunHostRow, printed?: RunOutput): RunHostRow {
    if (after === before) return after;
    const { run } = this;
    const output = printed && JSON.stringify(printed);
    const isResult = isFinal(after.status) && (after.status !== before?.status || output !== undefined);
    const row = {
      ...after,
      chars: output?.length ?? after.chars,
      position: isResult ? ++run.position : after.position,
    };
    if (before) this.#count(before, -1);
    this.#count(row, 1);
    this.#unsaved.set(row.enrolment, { row, output: output ?? this.#unsaved.get(row.enrolment)?.output });
    if (row.phase !== before?.phase) this.#noteNewPhase(row);
    this.#noteDrains(before, row);
    return row;
  }

  /** Stores the rows so far, so that queries see them. */
  async flush(): Promise<void> {
    await this.tx.runs.saveHosts([...this.#unsaved.values()]);
    this.#unsaved.clear();
  }

  async save(): Promise<void> {
    const { tx, run } = this;
    await this.flush();
    if (this.#toDrain.length > 0)
      await drainHosts(tx, this.#toDrain.splice(0), { by: run.by, run: run.id, task: taskKeyOf(run) });
    for (const [id, names] of this.#toUndrain) await undrainHosts(tx, names, { by: run.by, run: id });
    this.#toUndrain.clear();
    const hosts = this.#toTell.splice(0);
    if (hosts.length > 0) tx.hint({ type: 'orders', hosts });
    const text = JSON.stringify(run);
    if (text === this.#stored) return;
    this.#stored = text;
    await tx.runs.save(run);
    tx.hint({ type: 'run', id: run.id });
  }

  #noteNewPhase({ phase, host }: RunHostRow): void {
    if (phase === 'offered') this.#toTell.push(host);
    else if (phase === 'preparing' || phase === 'draining' || phase === 'undraining') this.tx.hint({ type: 'work' });
  }

  #noteDrains(before: RunHostRow | undefined, { host, drained, status, leftBy = [] }: RunHostRow): void {
    if (drained && !before?.drained) this.#toDrain.push(host);
    if (drained || !before?.drained) return;
    for (const id of [this.run.id, ...(status === 'succeeded' ? leftBy : [])]) {
      const names = this.#toUndrain.get(id) ?? [];
      this.#toUndrain.set(id, names);
      names.push(host);
    }
  }

  #count({ status, phase, chars }: RunHostRow, sign: number): void {
    add(this.run.counts, status, sign);
    add(this.run.phases, phase, sign);
    this.run.chars += sign * chars;
  }
}
