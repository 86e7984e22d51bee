// The state is what the engine must remember across a crash. Each class in this folder owns a few of the journal's
// tables, which `journal/records.ts` lists, and keeps their rules. They write synchronously, so all that the engine sets
// between two awaits becomes durable together. None of them starts any work: they give answers, and the caller acts.
import { TrueupError } from '@trueup/shared/errors';
import { firstLevel } from '@trueup/shared/level';
import type { Catalog, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { bodiesOf } from '@trueup/shared/protocol/keys';
import { type Journal, type Table, unwritable } from '../../journal/journal.ts';
import type { FetchedPolicy, PolicyBodies } from '../../journal/policy-bodies.ts';

const digestsIn = (catalog?: Catalog): string[] => (catalog ? bodiesOf(catalog).map(({ digest }) => digest) : []);

/** Whether an operator has asked for a retry between these catalogs. */
export const isRetried = (current: Catalog | undefined, next: Catalog): boolean =>
  current !== undefined && next.retryAt > current.version;

/** The host's catalog and its rendered policies. */
export class Catalogs {
  /** A policy of the current catalog can't be read. Nothing is enforced then: a purge would take its files. */
  incomplete = false;
  readonly #catalogs: Table<Catalog>;

  constructor(
    private readonly journal: Journal,
    readonly bodies: PolicyBodies,
  ) {
    this.#catalogs = journal.table('catalogs');
  }

  get current(): Catalog | undefined {
    return this.#catalogs.get('held');
  }

  /** Reads the policies, but for those that are `parsed` already. Gives a catalog that was stored and never adopted. */
  async load(parsed: FetchedPolicy[]): Promise<Catalog | undefined> {
    const known = new Map(parsed.map(({ digest, policy }) => [digest, policy]));
    const loadAll = async (digests: string[]): Promise<boolean> =>
      (await Promise.all(digests.map((digest) => this.bodies.load(digest, known.get(digest))))).every(Boolean);
    const incoming = this.#catalogs.get('incoming');
    this.incomplete = !(await loadAll(digestsIn(this.current)));
    await loadAll(this.#earlierDigests());
    return incoming && (await loadAll(digestsIn(incoming))) ? incoming : undefined;
  }

  /** Moving to a catalog changes much in memory, so it is made durable first, while there is nothing to take back. */
  async store(catalog: Catalog, fetched: FetchedPolicy[]): Promise<void> {
    try {
      for (const { digest, body, policy } of fetched) await this.bodies.add(digest, body, policy);
    } catch (error) {
      throw unwritable(error);
    }
    const lacking = bodiesOf(catalog).find(({ digest }) => !this.bodies.get(digest));
    if (lacking) throw new TrueupError('policy-missing', `The catalog came without the policy "${lacking.policy}".`);
    this.#catalogs.set('incoming', catalog);
    await this.journal.flush().catch((error) => {
      this.dropIncoming();
      throw error;
    });
  }

  adopt(catalog: Catalog): void {
    this.#catalogs.set('held', catalog);
    this.dropIncoming();
    this.incomplete = false;
  }

  dropIncoming(): void {
    this.#catalogs.delete('incoming');
  }

  /** The policy with this digest, if the current catalog has it. */
  policy(digest: string): RenderedPolicy | undefined {
    return digestsIn(this.current).includes(digest) ? this.bodies.get(digest) : undefined;
  }

  manifests(): RenderedPolicy[] {
    return (this.current?.manifests ?? []).flatMap(({ digest }) => this.bodies.get(digest) ?? []);
  }

  /** An upgrade of the agent must not correct what its predecessor converged, so that waits for the policy's next change. */
  asEnforced(digest: string, policy: RenderedPolicy): RenderedPolicy {
    const level = this.journal.table('levels').get(digest);
    if (level === undefined || policy.level === undefined) return policy;
    return { ...policy, level: level > firstLevel ? level : undefined };
  }

  digestsInUse(): Set<string> {
    return new Set([...digestsIn(this.current), ...this.#earlierDigests()]);
  }

  /** Of policies from earlier catalogs: those that a trial may go back to, and those of dormant steps. */
  #earlierDigests(): string[] {
    const trials = [...this.journal.table('trials').rows.values()];
    return [...trials.flatMap(({ earlier }) => earlier?.digest ?? []), ...this.journal.table('dormant').rows.keys()];
  }
}
