import { realpath, stat } from 'node:fs/promises';
import path from 'node:path';
import type { Cancel, Clock } from '@trueup/shared/clock';
import { codeOf, messageOf } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import { WorkQueue } from '@trueup/shared/work-queue';
import { othersCanChange } from '../host/files/trust.ts';
import { watchFolder } from '../host/files/watch-folder.ts';
import type { RunCommand } from '../host/process/command.ts';
import { describeFailure, succeeded } from '../host/process/command.ts';
import type { Problems } from '../link/problems.ts';
import { copyJournal, dropJournalCopy } from './journal-copy.ts';
import { filesIn, type Releases, releaseOf } from './releases.ts';
import { systemctl } from './systemctl.ts';
import { agentUnit, fallbackTimer } from './units.ts';

export interface SelfUpgradeOptions {
  releases: Releases;
  /** The release that this process runs. */
  own: string;
  stateDir: string;
  /** Connected, with no change under way. A trial that began in an outage would reject a good release. */
  isSettled(): boolean;
  run: RunCommand;
  problems: Problems;
  clock: Clock;
  log: Log;
}

/** A package's files arrive one by one. */
const settleMs = 2000;
const lookAgainMs = 10 * 60_000;
const stickyBit = 0o1000;

async function checkOnlyRootCanChange(file: string): Promise<void> {
  for (let part = await realpath(file); part !== '/'; part = path.dirname(part)) {
    const stats = await stat(part);
    const isShared = stats.isDirectory() && stats.uid === 0 && (stats.mode & stickyBit) !== 0;
    if (!isShared && othersCanChange(stats)) throw new Error(`Other users can change ${part}.`);
  }
}

/**
 * Follows the agent's package. When another release arrives there, it is put on trial: systemd's timer puts this
 * one back, unless the new one gets a checkpoint stored in time.
 */
export class SelfUpgrade {
  readonly #options: SelfUpgradeOptions;
  readonly #queue: WorkQueue<'look'>;
  #stopWatching: Cancel | undefined;
  #reached = false;
  #handedOver = false;
  /** A release that did not even start, and why. */
  #unfit: { release: string; reason: string } | undefined;

  constructor(options: SelfUpgradeOptions) {
    const { clock, log } = options;
    this.#options = options;
    this.#queue = new WorkQueue({ clock, work: () => this.#look(), onError: (e) => log.error({}, messageOf(e)) });
  }

  async start(): Promise<void> {
    const source = await this.#options.releases.target('source');
    if (source) this.#stopWatching = watchFolder(source, () => this.#queue.addAfter('look', settleMs));
    this.#queue.add('look');
  }

  /** A server has stored a checkpoint of this process. */
  reachedServer(): void {
    if (!this.#reached) this.#queue.add('look');
    this.#reached = true;
  }

  /** Called once the engine has stopped. */
  async stop(): Promise<void> {
    this.#stopWatching?.();
    await this.#queue.stop();
    if (this.#handedOver) await copyJournal(this.#options.stateDir);
  }

  async #look(): Promise<void> {
    const { releases, own, stateDir, problems, log } = this.#options;
    this.#queue.addAfter('look', lookAgainMs);
    if (this.#handedOver || (await releases.target('current')) !== own) return;
    if (await releases.target('previous')) {
      if (!this.#reached) return;
      await releases.point('previous', undefined);
      log.info({ release: own }, 'The new release has reached the server, and stays.');
    }
    await dropJournalCopy(stateDir);
    await releases.prune();
    try {
      await this.#follow();
      problems.set('upgrade', undefined);
    } catch (error) {
      const message = `The agent was not upgraded. ${messageOf(error)}`;
      problems.set('upgrade', { code: 'upgrade-failed', message, fatal: true });
      log.error({}, message);
    }
  }

  async #follow(): Promise<void> {
    const { releases, own, isSettled } = this.#options;
    const source = await releases.target('source');
    if (source === undefined) return;
    const offered = await releaseOf(filesIn(source)).catch((error: unknown) => {
      if (codeOf(error) !== 'ENOENT') throw error;
    });
    if (offered === own) await releases.point('rejected', undefined);
    if (!offered || offered === own) return;
    if (offered === this.#unfit?.release) throw new Error(this.#unfit.reason);
    if (offered === (await releases.target('rejected'))) {
      throw new Error(`The release in ${source} did not reach the server in time, so the old one was put back.`);
    }
    if (!isSettled()) {
      this.#queue.addAfter('look', settleMs);
      return;
    }
    for (const file of Object.values(filesIn(source))) await checkOnlyRootCanChange(file);
    await this.#handOver(await releases.stage(filesIn(source)));
  }

  async #handOver(release: string): Promise<void> {
    const { releases, own, run, log } = this.#options;
    const { node, bundle } = releases.files(release);
    const result = await run({ argv: [node, bundle, '--version'], timeoutMs: 120_000 });
    if (!succeeded(result)) {
      this.#unfit = { release, reason: describeFailure('The new release', result) };
      throw new Error(this.#unfit.reason);
    }
    log.info({ release, version: result.stdout.trim() }, 'Restarting into a new release.');
    // In this order, a crash at any point leaves either this release or a trial with a deadline.
    await systemctl(run, 'restart', fallbackTimer);
    await releases.point('previous', own);
    await releases.point('current', release);
    this.#handedOver = true;
    // systemd may stop this process before systemctl has returned, and that is no failure.
    await systemctl((command) => run({ ...command, signal: undefined }), 'restart', '--no-block', agentUnit);
  }
}
