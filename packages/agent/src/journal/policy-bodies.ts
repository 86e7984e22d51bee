import { sha256 } from '@trueup/shared/digest';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { Disk } from './disk.ts';

export interface FetchedPolicy {
  digest: string;
  /** The text that has that digest. */
  body: string;
  policy: RenderedPolicy;
}

const prefix = 'policy-';

/** Rendered policies by digest. Each is a file of its own, so that compacting the journal never copies them. */
export class PolicyBodies {
  readonly #policies = new Map<string, RenderedPolicy>();

  constructor(private readonly disk: Disk) {}

  get(digest: string): RenderedPolicy | undefined {
    return this.#policies.get(digest);
  }

  /** Reads it into memory, unless `parsed` spares that. False if it is missing or damaged. */
  async load(digest: string, parsed?: RenderedPolicy): Promise<boolean> {
    if (this.#policies.has(digest)) return true;
    const body = await this.disk.read(prefix + digest);
    if (!body || sha256(body) !== digest) return false;
    this.#policies.set(digest, parsed ?? (JSON.parse(body.toString()) as RenderedPolicy));
    return true;
  }

  async add(digest: string, body: string, policy: RenderedPolicy): Promise<void> {
    if (this.#policies.has(digest)) return;
    await this.disk.replace(prefix + digest, body);
    this.#policies.set(digest, policy);
  }

  async keepOnly(digests: ReadonlySet<string>): Promise<void> {
    for (const digest of this.#policies.keys()) if (!digests.has(digest)) this.#policies.delete(digest);
    for (const name of await this.disk.list()) {
      if (name.startsWith(prefix) && !digests.has(name.slice(prefix.length))) await this.disk.remove(name);
    }
  }
}
