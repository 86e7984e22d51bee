import { messageOf } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { bodiesOf } from '@trueup/shared/protocol/keys';
import type { Parts } from '../parts.ts';

function addBlobsIn(value: unknown, digests: Set<string>): void {
  if (typeof value !== 'object' || value === null) return;
  for (const [key, inner] of Object.entries(value)) {
    const isBlob = (key === 'blob' || key === 'program') && isJsonObject(inner);
    if (isBlob && typeof inner.digest === 'string') digests.add(inner.digest);
    else addBlobsIn(inner, digests);
  }
}

function usedBlobs({ journal, bodies }: Parts, policies: Set<string>): Set<string> {
  const digests = new Set<string>();
  for (const policy of [...policies].flatMap((digest) => bodies.get(digest) ?? [])) {
    for (const { digest } of policy.blobs) digests.add(digest);
    addBlobsIn(policy.providers, digests);
  }
  for (const table of ['replaced', 'reverts'] as const) addBlobsIn([...journal.table(table).rows.values()], digests);
  return digests;
}

/** Removes the policies and blobs that the journal no longer names, after a move or a revert. */
export class Collector {
  done: Promise<void> = Promise.resolve();
  #isWanted = false;
  #isPlanned = false;
  #reverts = 0;

  constructor(
    private readonly parts: Parts,
    private readonly inTurn: (work: () => Promise<void>) => Promise<void>,
  ) {}

  moved(): void {
    this.#isWanted = true;
  }

  consider(): void {
    const reverts = this.parts.journal.table('reverts').rows.size;
    this.#isWanted ||= reverts < this.#reverts;
    this.#reverts = reverts;
    if (!this.#isWanted || this.#isPlanned) return;
    this.#isPlanned = true;
    this.done = this.parts.scheduler
      .idle()
      .then(() => this.inTurn(() => this.#collect()))
      .catch((error) => this.parts.log.warn({}, `Files that are no longer needed stay for now: ${messageOf(error)}`));
  }

  /** What a crash could bring back must stay, so the journal is flushed first. */
  async #collect(): Promise<void> {
    const { journal, bodies, trials, scheduler, machine } = this.parts;
    this.#isPlanned = false;
    this.#isWanted = false;
    const catalog = journal.table('catalogs').get('held');
    const held = catalog ? bodiesOf(catalog).map(({ digest }) => digest) : [];
    const policies = new Set([...held, ...trials.earlierDigests(), ...journal.table('dormant').rows.keys()]);
    for (const digest of journal.table('levels').rows.keys())
      if (!policies.has(digest)) journal.table('levels').delete(digest);
    const blobs = usedBlobs(this.parts, policies);
    const wasIdle = scheduler.isIdle;
    await journal.flush();
    // A batch may be keeping a blob that the journal doesn't name yet. Its end brings another try.
    if (wasIdle && scheduler.isIdle) machine.blobs.keepOnly(blobs);
    else this.#isWanted = true;
    await bodies.keepOnly(policies);
  }
}
