import type { Compiler, LoadResult } from '@trueup/language/compile/compiler';
import { needsBytes } from '@trueup/language/site/revision-files';
import { roleOf, type SourceFile } from '@trueup/language/site/site-files';
import { backoff, type Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';

export interface SiteToLoad {
  key: string;
  namespace: string;
  files: Pick<SourceFile, 'path' | 'size'>[];
  load(): Promise<LoadResult>;
  /** An operator has just sent it, so no earlier failure answers for it. */
  isUpload?: boolean;
}

interface Entry {
  namespace: string;
  bytes: number;
  result: Promise<LoadResult>;
  users: number;
  /** Loads in a row that ended in errors. */
  failures: number;
  /** Only after a failure: from this time on, it is loaded again. */
  retryAt?: number;
}

const bytesPerSite = 32 * 1024;
const bytesPerFile = 512;
/** How much larger a file is in memory. Content is held twice: by the compiler, and for the compiler's restart. */
const growth = { declarations: 60, templates: 20, files: 2, ignored: 2 };

/** An estimate of the memory that a site takes once it is parsed. */
export function loadedBytes(files: SiteToLoad['files']): number {
  return files.reduce(
    (sum, { path, size }) => sum + bytesPerFile + (needsBytes(path, size) ? size * growth[roleOf(path)] : 0),
    bytesPerSite,
  );
}

/** A rollout goes back and forth between two revisions of its namespace. */
const revisionsInUse = 2;
const firstRetryMs = 10_000;

/** Decides which sites the compiler has loaded. It is limited by memory, since every namespace's site may be in use. */
export class SiteCache {
  /** In order of last use. */
  readonly #entries = new Map<string, Entry>();
  readonly #counts = new Map<string, number>();
  #bytes = 0;

  constructor(
    private readonly compiler: Pick<Compiler, 'unload'>,
    private readonly clock: Clock,
    private readonly budgetBytes: number = limits.loadedSiteBytes,
  ) {}

  /** Keeps the site loaded while `work` runs. */
  async using<Result>(site: SiteToLoad, work: (result: LoadResult) => Promise<Result>): Promise<Result> {
    const entry = this.#entries.get(site.key) ?? this.#add(site);
    if (entry.retryAt !== undefined && (site.isUpload || entry.retryAt <= this.clock.elapsed())) {
      entry.retryAt = undefined;
      entry.result = this.#watch(entry, site.load());
    }
    this.#entries.delete(site.key);
    this.#entries.set(site.key, entry);
    entry.users++;
    try {
      return await work(await entry.result);
    } finally {
      entry.users--;
      await this.#makeRoom(site.namespace);
    }
  }

  /** How long a site's failure to load still stands. */
  retryInMs(key: string): number {
    const entry = this.#entries.get(key);
    return entry ? Math.max(0, (entry.retryAt ?? 0) - this.clock.elapsed()) : firstRetryMs;
  }

  #add({ namespace, files, load }: SiteToLoad): Entry {
    const entry: Entry = { namespace, bytes: loadedBytes(files), result: load(), users: 0, failures: 0 };
    entry.result = this.#watch(entry, entry.result);
    this.#account(entry, 1);
    return entry;
  }

  /**
   * Errors may be the site's own, or come of a timeout on a busy machine. So the next use tries again. Only errors
   * that repeat stand for a while, or a site that always times out would stall the compiler in every batch.
   */
  async #watch(entry: Entry, loading: Promise<LoadResult>): Promise<LoadResult> {
    const result = await loading.catch((error: unknown) => {
      entry.retryAt = this.clock.elapsed();
      throw error;
    });
    if (!('errors' in result)) return result;
    const repeats = entry.failures++;
    const waitMs = repeats === 0 ? 0 : backoff(this.clock, repeats - 1, firstRetryMs, limits.siteRetryMs);
    entry.retryAt = this.clock.elapsed() + waitMs;
    return result;
  }

  #account({ namespace, bytes }: Entry, change: 1 | -1): void {
    this.#bytes += change * bytes;
    const count = this.#countOf(namespace) + change;
    if (count > 0) this.#counts.set(namespace, count);
    else this.#counts.delete(namespace);
  }

  #countOf(namespace: string): number {
    return this.#counts.get(namespace) ?? 0;
  }

  async #makeRoom(namespace: string): Promise<void> {
    for (let victim = this.#victim(namespace); victim; victim = this.#victim(namespace)) {
      const [key, entry] = victim;
      this.#entries.delete(key);
      this.#account(entry, -1);
      await this.compiler.unload(key);
    }
  }

  #victim(namespace: string): [string, Entry] | undefined {
    const isCrowded = this.#countOf(namespace) > limits.loadedSites;
    const isFull = this.#bytes > this.budgetBytes && this.#entries.size > limits.loadedSites;
    if (!isCrowded && !isFull) return undefined;
    const idle = [...this.#entries].filter(([, { users }]) => users === 0);
    if (!isFull) return idle.find(([, entry]) => entry.namespace === namespace);
    // Each batch goes through the namespaces in turn, so the site that was used longest ago is the one needed next.
    // With a random choice, the loads grow only with the excess.
    return (
      idle.find(([, entry]) => this.#countOf(entry.namespace) > revisionsInUse) ??
      idle[Math.floor(this.clock.random() * idle.length)]
    );
  }
}
