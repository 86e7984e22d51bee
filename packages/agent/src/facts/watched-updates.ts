// Keeps the host's report on pending updates and a required reboot current. Asking apt or dnf takes seconds of processor,
// so a look only compares the dates of a few files. The tools run when those have changed and then stayed still.
import path from 'node:path';
import type { Cancel, Clock } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import type { UpdatesReport } from '@trueup/shared/protocol/updates';
import { WorkQueue } from '@trueup/shared/work-queue';
import type { Host } from '../host/files/managed-paths.ts';
import { watchFolder } from '../host/files/watch-folder.ts';
import { findPackageDatabase, packageFolders } from '../host/package-databases.ts';
import { findProgram } from '../host/process/command.ts';
import { rebootSigns } from '../host/reboot-required.ts';
import { listFolders, listsStamp, stampOf } from '../host/updates/package-lists.ts';
import { readPendingUpdates, readRebootReport } from './updates.ts';

export interface WatchedUpdatesOptions extends Host {
  clock: Clock;
  log: Log;
  onChange(): void;
}

const settleMs = 1000;
/** For what no watch shows. */
const lookMs = 60_000;
/** A tool that failed is asked again after this long, even if no file has changed. */
const retryMs = 15 * 60_000;

interface Reading {
  stamp: string;
  report: UpdatesReport;
  retryAt?: number;
}

export class WatchedUpdates {
  readonly #queue: WorkQueue<'look'>;
  readonly #host: Host;
  readonly #readings: { rebootRequired?: Reading; count?: Reading } = {};
  #cancels: Cancel[] = [];
  #lastSeen: string | undefined;
  #report: UpdatesReport | undefined;

  constructor(private readonly options: WatchedUpdatesOptions) {
    const { root, run, clock, log } = options;
    const nice = findProgram('nice');
    this.#host = { root, run: (command) => run({ ...command, argv: [...(nice ? [nice] : []), ...command.argv] }) };
    this.#queue = new WorkQueue({
      clock,
      work: () => this.#look(),
      onError: (error) => log.warn({}, messageOf(error)),
    });
  }

  /** It reads nothing yet, so it delays nothing. */
  start(): void {
    const { root } = this.options;
    const hint = (): void => this.#queue.addAfter('look', settleMs);
    const folders = ['run', ...Object.values(listFolders).flat()].map((folder) => path.join(root, folder));
    this.#cancels = [...packageFolders(root), ...folders].map((folder) => watchFolder(folder, hint));
    hint();
  }

  /** Undefined until it has something to say. It is the same object until that changes. */
  report(): UpdatesReport | undefined {
    return this.#report;
  }

  stop(): void {
    for (const cancel of this.#cancels) cancel();
    void this.#queue.stop();
  }

  async #look(): Promise<void> {
    const { root } = this.options;
    this.#queue.addAfter('look', lookMs);
    const database = await findPackageDatabase(root);
    const signs = `${database?.stamp}\n${await stampOf(rebootSigns.map((each) => path.join(root, each)))}`;
    const lists = database ? await listsStamp(root, database) : '';
    const isStill = this.#lastSeen === undefined || this.#lastSeen === signs + lists;
    this.#lastSeen = signs + lists;
    if (!isStill) return this.#queue.addAfter('look', settleMs);

    await this.#update('rebootRequired', signs, async () => {
      const report = await readRebootReport(this.#host);
      // A system with no packages has nothing to say, unless it asks for a reboot.
      return database || report.rebootRequired ? report : {};
    });
    await this.#update('count', lists, async () => (database ? readPendingUpdates(this.#host, database) : {}));
  }

  /** Reads the part of the report that gives this `answer`. One that comes back without it has failed. */
  async #update(answer: 'rebootRequired' | 'count', stamp: string, read: () => Promise<UpdatesReport>): Promise<void> {
    const { clock, onChange } = this.options;
    const last = this.#readings[answer];
    if (last?.stamp === stamp && clock.elapsed() < (last.retryAt ?? Number.POSITIVE_INFINITY)) return;
    const report = await read();
    this.#readings[answer] = { stamp, report, retryAt: answer in report ? undefined : clock.elapsed() + retryMs };
    if (JSON.stringify(report) === JSON.stringify(last?.report ?? {})) return;
    this.#report = { ...this.#readings.count?.report, ...this.#readings.rebootRequired?.report };
    onChange();
  }
}
