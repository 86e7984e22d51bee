// How the agent upgrades itself. Its systemd unit (units.ts) runs a copy of the package's files (releases.ts), and the
// agent watches the package's folder. When another release arrives there, the agent copies it in, starts a fallback
// timer, and restarts into it. The new release is then on trial. If a server stores one of its checkpoints in time, it
// stays. If not, systemd's timer puts the previous release back, with the journal as it was (journal-copy.ts).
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
import { agentUnit, fallbackTimer, systemctl } from './units.ts';

export interface SelfUpgradeOptions {
  releases: Releases;
  /** The release that this process runs. */
  own: string;
  stateDir: string;
  /** Whether the agent is connected and idle. A trial that began during an outage would reject a good release. */
  isSettled(): boolean;
  run: RunCommand;
  problems: Problems;
  clock: Clock;
  log: Log;
}

/** A package's files arrive one by one, so a check waits this long after a change. */
const debounceMs = 2000;
const recheckMs = 10 * 60_000;
const stickyBit = 0o1000;

async function checkOnlyRootCanChange(file: string): Promise<void> {
  for (let part = await realpath(file); part !== '/'; part = path.dirname(part)) {
    const stats = await stat(part);
    const isShared = stats.isDirectory() && stats.uid === 0 && (stats.mode & stickyBit) !== 0;
    if (!isShared && othersCanChange(stats)) throw new Error(`Other users can change ${part}.`);
  }
}

export class SelfUpgrade {
  readonly #queue: WorkQueue<'check'>;
  #stopWatching: Cancel | undefined;
  #hasReachedServer = false;
  #isRestarting = false;
  /** A release that did not even start, and why. */
  #broken: { release: string; reason: string } | undefined;

  constructor(private readonly options: SelfUpgradeOptions) {
    const { clock, log } = options;
    this.#queue = new WorkQueue({ clock, work: () => this.#check(), onError: (e) => log.error({}, messageOf(e)) });
  }

  async start(): Promise<void> {
    const source = await this.options.releases.target('source');
    if (source) this.#stopWatching = watchFolder(source, () => this.#queue.addAfter('check', debounceMs));
    this.#queue.add('check');
  }

  /** Called when a server has stored a checkpoint of this process. That ends a trial successfully. */
  reachedServer(): void {
    if (!this.#hasReachedServer) this.#queue.add('check');
    this.#hasReachedServer = true;
  }

  /** Called once the engine has stopped. */
  async stop(): Promise<void> {
    this.#stopWatching?.();
    await this.#queue.stop();
    if (this.#isRestarting) await copyJournal(this.options.stateDir);
  }

  async #check(): Promise<void> {
    const { releases, own, stateDir, problems, log } = this.options;
    this.#queue.addAfter('check', recheckMs);
    if (this.#isRestarting || (await releases.target('current')) !== own) return;
    if (await releases.target('previous')) {
      if (!this.#hasReachedServer) return;
      await releases.point('previous', undefined);
      log.info({ release: own }, 'The new release has reached the server, and stays.');
    }
    await dropJournalCopy(stateDir);
    await releases.prune();
    try {
      await this.#upgradeIfOffered();
      problems.set('upgrade', undefined);
    } catch (error) {
      const message = `The agent was not upgraded. ${messageOf(error)}`;
      problems.set('upgrade', { code: 'upgrade-failed', message, fatal: true });
      log.error({}, message);
    }
  }

  async #upgradeIfOffered(): Promise<void> {
    const { releases, own, isSettled, run } = this.options;
    const source = await releases.target('source');
    if (source === undefined) return;
    const offered = await releaseOf(filesIn(source)).catch((error: unknown) => {
      if (codeOf(error) !== 'ENOENT') throw error;
    });
    if (offered === own) await releases.point('rejected', undefined);
    if (!offered || offered === own) return;
    if (offered === this.#broken?.release) throw new Error(this.#broken.reason);
    if (offered === (await releases.target('rejected'))) {
      throw new Error(`The release in ${source} did not reach the server in time, so the old one was put back.`);
    }
    if (!isSettled()) {
      this.#queue.addAfter('check', debounceMs);
      return;
    }
    for (const file of Object.values(filesIn(source))) await checkOnlyRootCanChange(file);
    await this.#restartInto(await releases.stage(filesIn(source), run));
  }

  async #restartInto(release: string): Promise<void> {
    const { releases, own, run, log } = this.options;
    const { node, bundle } = releases.files(release);
    const result = await run({ argv: [node, bundle, '--version'], timeoutMs: 120_000 });
    if (!succeeded(result)) {
      const reason = describeFailure('The new release', result);
      // Node 25 and later need this library. The release is tried again, since it works as soon as that is there.
      if (reason.includes('libatomic.so.1')) throw new Error(`${reason}\nInstall the package libatomic1 or libatomic.`);
      this.#broken = { release, reason };
      throw new Error(reason);
    }
    // Copying takes a while, and a run or a catalog may have come meanwhile.
    if (!this.options.isSettled()) {
      this.#queue.addAfter('check', debounceMs);
      return;
    }
    log.info({ release, version: result.stdout.trim() }, 'Restarting into a new release.');
    // In this order, a crash at any point leaves either this release or a trial with a deadline.
    await systemctl(run, 'restart', fallbackTimer);
    await releases.point('previous', own);
    await releases.point('current', release);
    this.#isRestarting = true;
    // systemd may stop this process before systemctl has returned, and that is no failure.
    await systemctl((command) => run({ ...command, signal: undefined }), 'restart', '--no-block', agentUnit);
  }
}
