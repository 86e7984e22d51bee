// Answers agents' `pull-runs` and stores their `run-report`s. Those of many hosts share one commit, and no order or
// acknowledgement leaves before it. Both kinds go through one batcher, so that a host's are judged in the order in which
// it sent them.

import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { AgentMessages, ServerMessage } from '@trueup/shared/protocol/messages';
import type { RunReport } from '@trueup/shared/protocol/runs';
import type { Metrics } from '../common/metrics.ts';
import type { Vault } from '../common/vault.ts';
import { isTask, type RunHostRow, type RunRecord, type Standing } from '../model/run.ts';
import type { StoreOf, Tx } from '../store/store.ts';
import { advance, situationOf, type Watch } from './advance.ts';
import { judgePull, judgeReport } from './hand-over.ts';
import { readOrders } from './orders.ts';
import type { Situation } from './pace.ts';
import { RunEdit, type RunRepositories } from './run-edit.ts';

export interface ExchangeDeps {
  store: StoreOf<RunRepositories | 'rendered'>;
  lease: Watch;
  vault: Vault;
  metrics: Pick<Metrics, 'runResults'>;
}

export interface RunMessage {
  host: string;
  enrolment: string;
  connection: string;
  message: AgentMessages['pull-runs' | 'run-report'];
}

/** A message is small and cheap next to a checkpoint, unless it has much output. */
export function weighRunMessage({ message }: RunMessage): number {
  if (message.type === 'pull-runs') return 0.25;
  const { stdout, stderr, steps } = message.report;
  return 0.25 + (stdout.length + stderr.length) / limits.runOutputChars + steps.length / 50;
}

interface Outcome {
  handed?: { run: RunRecord; row: RunHostRow }[];
  cancel?: string[];
  /** The status of a result that was new. */
  stored?: string;
  /** An order may have been waiting for the room that this result makes. */
  more?: boolean;
}

/** The runs and rows that one batch of messages touches. */
class Exchange {
  readonly #runs = new Map<string, { edit: RunEdit; at: Situation } | undefined>();
  /** By enrolment, and by run. */
  readonly #rows = new Map<string, Map<string, RunHostRow>>();
  #standings = new Map<string, Standing>();

  constructor(
    private readonly tx: Tx<RunRepositories>,
    private readonly watchingSince: number,
  ) {}

  async load(messages: RunMessage[]): Promise<void> {
    const { runs } = this.tx;
    for (const row of await runs.openRowsOf([...new Set(messages.map(({ host }) => host))])) this.#keep(row);
    const lacking = messages.flatMap(({ enrolment, message }) =>
      message.type === 'run-report' && !this.#rows.get(enrolment)?.has(message.report.run)
        ? { enrolment, run: message.report.run }
        : [],
    );
    for (const [run, some] of groupBy(lacking, (each) => each.run)) {
      for (const row of await runs.rowsOf(
        run,
        some.map(({ enrolment }) => enrolment),
      ))
        this.#keep(row);
    }
    const pulls = messages.filter(({ message }) => message.type === 'pull-runs');
    this.#standings = await runs.standings(pulls.map(({ host }) => host));
  }

  async pull(
    { host, enrolment, connection }: RunMessage,
    { journal, held }: AgentMessages['pull-runs'],
  ): Promise<Outcome> {
    const standing = this.#standings.get(host);
    if (standing?.connection !== connection) return {};
    const entries = [];
    for (const row of this.#rowsOf(enrolment)) {
      const open = await this.#open(row.run);
      if (open) entries.push({ row, ...open });
    }
    const handed = [];
    for (const { row, edit, at } of entries.sort((a, b) => a.at.run.number - b.at.run.number)) {
      const hasRoom: boolean = held.length + handed.length < limits.runsPerHost;
      const hasTask = this.#rowsOf(enrolment).some(({ phase, digest }) => phase === 'handed' && digest !== undefined);
      const verdict = judgePull(row, standing, { journal, holds: held.includes(row.run), hasRoom, hasTask }, at);
      this.#keep(edit.put(row, verdict.row));
      if (verdict.send) handed.push({ run: edit.run, row: verdict.row });
    }
    // An order that crossed this pull is cancelled too.
    const crossing = this.#rowsOf(enrolment).flatMap(({ phase, run }) => (phase === 'handed' ? run : []));
    const cancel = [];
    for (const id of new Set([...held, ...crossing])) {
      if ((await this.#open(id))?.edit.run.cancelledBy !== undefined) cancel.push(id);
    }
    return { handed, cancel };
  }

  async report({ enrolment }: RunMessage, report: RunReport): Promise<Outcome> {
    const row = this.#rows.get(enrolment)?.get(report.run);
    const edit = row && (await this.#open(report.run))?.edit;
    const next = edit && judgeReport(row, report, edit.run, this.tx.now);
    if (!next) return {};
    const { message, stdout, stderr, steps } = report;
    // A command's one step says nothing that the rest of its report doesn't.
    this.#keep(edit.put(row, next, { message, stdout, stderr, steps: isTask(edit.run.work) ? steps : [] }));
    const more = this.#rowsOf(enrolment).some(({ phase }) => phase === 'offered');
    return next.reported ? { stored: next.status, more } : {};
  }

  async save(): Promise<void> {
    for (const open of this.#runs.values()) if (open) await advance(open.edit, open.at);
  }

  #rowsOf(enrolment: string): RunHostRow[] {
    return [...(this.#rows.get(enrolment)?.values() ?? [])];
  }

  #keep(row: RunHostRow): void {
    this.#rows.set(row.enrolment, (this.#rows.get(row.enrolment) ?? new Map()).set(row.run, row));
  }

  async #open(id: string) {
    const { tx, watchingSince } = this;
    if (!this.#runs.has(id)) {
      const run = await tx.runs.find(id);
      const at = run && (await situationOf(tx, run, { now: tx.now, watchingSince }));
      this.#runs.set(id, at && { edit: new RunEdit(tx, at.run), at });
    }
    return this.#runs.get(id);
  }
}

/** What to send in answer to each message. */
export async function exchangeRuns(deps: ExchangeDeps, messages: RunMessage[]): Promise<ServerMessage[][]> {
  const { store, lease, vault, metrics } = deps;
  const watchingSince = await lease.watchingSince();
  const outcomes = await store.write(async (tx) => {
    const exchange = new Exchange(tx, lease.stillWatchingSince(watchingSince));
    await exchange.load(messages);
    const all: Outcome[] = [];
    for (const each of messages) {
      const { message } = each;
      all.push(
        await (message.type === 'pull-runs' ? exchange.pull(each, message) : exchange.report(each, message.report)),
      );
    }
    await exchange.save();
    return all;
  });
  const orders = await readOrders(
    store,
    vault,
    outcomes.flatMap(({ handed = [] }) => handed),
  );
  return messages.map(({ message }, index): ServerMessage[] => {
    const { handed = [], cancel = [], stored, more } = outcomes[index] ?? {};
    if (message.type === 'pull-runs')
      return [{ type: 'runs', orders: handed.flatMap(({ row }) => orders.get(row) ?? []), cancel }];
    if (message.report.status === 'running') return [];
    if (stored) metrics.runResults.inc({ status: stored });
    return [{ type: 'run-ack', run: message.report.run }, ...(more ? [{ type: 'runs-changed' } as const] : [])];
  });
}
