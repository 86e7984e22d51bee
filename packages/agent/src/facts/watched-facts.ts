// Facts are what a host reports about itself (docs/facts.md). gather-facts.ts reads them once, which is all that
// `trueup local` needs. A running agent keeps them current here: each topic is read again on its own period, and custom
// facts and packages also when their folders change. A change goes to the server in the next checkpoint.
import type { Cancel, Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { messageOf } from '@trueup/shared/errors';
import { canonicalJson, type JsonObject } from '@trueup/shared/json';
import type { Log } from '@trueup/shared/log';
import type { UpdatesReport } from '@trueup/shared/protocol/updates';
import { WorkQueue } from '@trueup/shared/work-queue';
import { watchFolder } from '../host/files/watch-folder.ts';
import { findPackageDatabase, packageFolders } from '../host/package-databases.ts';
import type { RunCommand } from '../host/process/command.ts';
import type { Packages } from '../link/checkpoint-sender.ts';
import type { FactSource } from '../link/link.ts';
import type { Problems } from '../link/problems.ts';
import { type CustomFacts, customFactsFolder, mergeCustomFacts, readCustomFacts } from './custom.ts';
import { type FactKey, gatherFacts } from './gather-facts.ts';
import { readPackages } from './packages.ts';
import { WatchedUpdates } from './watched-updates.ts';

export interface WatchedFactsOptions {
  root: string;
  run: RunCommand;
  problems: Problems;
  clock: Clock;
  log: Log;
}

/** How often each topic is read. Those that start processes are read rarely. */
const periodsMs = { system: 30_000, hardware: 3_600_000, custom: 300_000, packages: 300_000 };
type Topic = keyof typeof periodsMs;
const topics = Object.keys(periodsMs) as Topic[];

const systemKeys: FactKey[] = ['hostname', 'os', 'kernel', 'memory', 'network'];
const hardwareKeys: FactKey[] = ['cpu', 'disks', 'virtualisation'];
/** A tool that hangs, as on a dead disk, must not keep the host from its server. */
const readTimeoutMs = 45_000;

export class WatchedFacts implements FactSource {
  readonly #queue: WorkQueue<Topic>;
  readonly #updates: WatchedUpdates;
  readonly #listeners: (() => void)[] = [];
  readonly #cancels = new Set<Cancel>();
  #facts: JsonObject = { custom: {} };
  #isWhole = false;
  #custom: CustomFacts | undefined;
  #packages: (Packages & { stamp: string }) | undefined;

  constructor(private readonly options: WatchedFactsOptions) {
    const { clock, log } = options;
    this.#updates = new WatchedUpdates({ ...options, onChange: () => this.#notify() });
    this.#queue = new WorkQueue({
      clock,
      work: (dirty) => this.#refresh(dirty),
      onError: (error) => log.error({}, messageOf(error)),
    });
  }

  /** Resolves when everything has been read once. */
  async start(): Promise<void> {
    const { root } = this.options;
    this.#updates.start();
    const missed = new Set<Topic>();
    let hint = (topic: Topic): unknown => missed.add(topic);
    this.#cancels.add(watchFolder(customFactsFolder(root), () => hint('custom')));
    for (const folder of packageFolders(root)) this.#cancels.add(watchFolder(folder, () => hint('packages')));
    await this.#refresh(topics);
    hint = (topic) => this.#queue.addAfter(topic, topic === 'custom' ? 100 : 1000);
    missed.forEach(hint);
    this.#isWhole = true;
    this.#notify();
  }

  facts(): JsonObject | undefined {
    return this.#isWhole ? this.#facts : undefined;
  }

  packages(): Packages | undefined {
    return this.#packages;
  }

  updates(): UpdatesReport | undefined {
    return this.#updates.report();
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  stop(): void {
    for (const cancel of this.#cancels) cancel();
    this.#updates.stop();
    void this.#queue.stop();
  }

  async #refresh(dirty: Topic[]): Promise<void> {
    await Promise.all(dirty.map((topic) => this.#refreshOne(topic)));
  }

  async #refreshOne(topic: Topic): Promise<void> {
    const { problems, clock, log } = this.options;
    let cancel: Cancel = () => {};
    const late = new Promise<never>((_resolve, reject) => {
      cancel = clock.after(readTimeoutMs, () => reject(new Error('It took too long.')));
    });
    this.#cancels.add(cancel);
    try {
      // A read that ends late still counts, and ends the problem.
      await Promise.race([this.#read(topic).then(() => problems.set(topic, undefined)), late]);
    } catch (error) {
      const message = `Some ${topic} facts could not be read. ${messageOf(error)}`;
      problems.set(topic, { code: `${topic}-facts`, message, fatal: false });
      log.warn({}, message);
    }
    cancel();
    this.#cancels.delete(cancel);
    this.#queue.addAfter(topic, periodsMs[topic] * (0.75 + clock.random() / 4));
  }

  async #read(topic: Topic): Promise<void> {
    const { root, run } = this.options;
    if (topic === 'packages') await this.#readPackages();
    else if (topic === 'custom') {
      this.#custom = await readCustomFacts(root, run, this.#custom);
      this.#merge({ custom: mergeCustomFacts(this.#custom) });
      if (this.#custom.errors.length > 0) throw new Error(this.#custom.errors.join('\n'));
    } else {
      const keys = topic === 'system' ? systemKeys : hardwareKeys;
      const results = await Promise.allSettled(keys.map(async (key) => this.#merge(await gatherFacts(root, [key]))));
      for (const result of results) if (result.status === 'rejected') throw result.reason;
    }
  }

  async #readPackages(): Promise<void> {
    const { root, run } = this.options;
    const database = await findPackageDatabase(root);
    if (!database || database.stamp === this.#packages?.stamp) return;
    const versions = await readPackages(database, run);
    this.#packages = { versions, digest: sha256(canonicalJson(versions)), stamp: database.stamp };
    this.#notify();
  }

  #merge(part: JsonObject): void {
    if (Object.entries(part).every(([key, value]) => canonicalJson(value) === canonicalJson(this.#facts[key]))) return;
    this.#facts = { ...this.#facts, ...part };
    this.#notify();
  }

  #notify(): void {
    for (const listener of this.#listeners) listener();
  }
}
