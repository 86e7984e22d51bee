import { messageOf } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import type { Log } from '@trueup/shared/log';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { ManagedBlobs } from '../../journal/blob-store.ts';
import type { Journal } from '../../journal/journal.ts';
import type { Catalogs } from './catalogs.ts';

/** The work that a collection must not overlap. */
interface Activity {
  isIdle(): boolean;
  /** Runs `work` once no batch is running, and while no catalog is being taken. */
  whenIdle(work: () => Promise<void>): Promise<void>;
  /** The bodies of the runs that the host has taken, or is taking. */
  runs(): RenderedPolicy[];
}

function addBlobsIn(value: unknown, digests: Set<string>): void {
  if (typeof value !== 'object' || value === null) return;
  for (const [key, inner] of Object.entries(value)) {
    const isBlob = (key === 'blob' || key === 'program') && isJsonObject(inner);
    if (isBlob && typeof inner.digest === 'string') digests.add(inner.digest);
    else addBlobsIn(inner, digests);
  }
}

function addBlobsOf(policies: RenderedPolicy[], digests: Set<string>): void {
  for (const policy of policies) {
    for (const { digest } of policy.blobs) digests.add(digest);
    addBlobsIn(policy.providers, digests);
  }
}

/** Removes the policies and blobs that the journal no longer names, after a move or a revert. */
export class GarbageCollector {
  done: Promise<void> = Promise.resolve();
  #isWanted = false;
  #isPlanned = false;
  #reverts = 0;

  constructor(
    private readonly journal: Journal,
    private readonly catalogs: Catalogs,
    private readonly blobs: ManagedBlobs,
    private readonly log: Log,
    private readonly activity: Activity,
  ) {}

  moved(): void {
    this.#isWanted = true;
  }

  planIfNeeded(): void {
    const reverts = this.journal.table('reverts').rows.size;
    this.#isWanted ||= reverts < this.#reverts;
    this.#reverts = reverts;
    if (!this.#isWanted || this.#isPlanned) return;
    this.#isPlanned = true;
    this.done = this.activity
      .whenIdle(() => this.#collect())
      .catch((error) => this.log.warn({}, `Files that are no longer needed stay for now: ${messageOf(error)}`));
  }

  /** What a crash could bring back must stay, so the journal is flushed first. */
  async #collect(): Promise<void> {
    this.#isPlanned = false;
    this.#isWanted = false;
    const policies = this.catalogs.digestsInUse();
    const levels = this.journal.table('levels');
    for (const digest of levels.rows.keys()) if (!policies.has(digest)) levels.delete(digest);
    const blobs = this.#blobsInUse(policies);
    const wasIdle = this.activity.isIdle();
    await this.journal.flush();
    // An order may have come meanwhile.
    addBlobsOf(this.activity.runs(), blobs);
    // A batch may be keeping a blob that the journal doesn't name yet. Its end brings another try.
    if (wasIdle && this.activity.isIdle()) this.blobs.keepOnly(blobs);
    else this.#isWanted = true;
    await this.catalogs.bodies.keepOnly(policies);
  }

  #blobsInUse(policies: Set<string>): Set<string> {
    const digests = new Set<string>();
    const bodies = [...policies].flatMap((digest) => this.catalogs.bodies.get(digest) ?? []);
    addBlobsOf([...bodies, ...this.activity.runs()], digests);
    for (const name of ['replaced', 'reverts'] as const)
      addBlobsIn([...this.journal.table(name).rows.values()], digests);
    return digests;
  }
}
