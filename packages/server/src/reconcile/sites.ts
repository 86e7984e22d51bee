import type { Compiler, LoadResult, RenderedBody } from '@trueup/language/compile/compiler';
import { BodyReader } from '@trueup/language/settle/body-reader';
import { PolicyIndex } from '@trueup/language/settle/policy-index';
import { needsBytes } from '@trueup/language/site/revision-files';
import { formatSiteProblem, type SourceFile } from '@trueup/language/site/site-files';
import type { Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { firstLevel } from '@trueup/shared/level';
import { limits } from '@trueup/shared/limits';
import { LRUCache } from 'lru-cache';
import type { Vault } from '../common/vault.ts';
import type { Snapshot } from '../store/revisions.ts';
import type { Reads } from '../store/store.ts';
import { FleetMirror, type FleetSource } from './fleet-mirror.ts';
import { LayerMirror, type LayerSource } from './layer-mirror.ts';
import { SiteCache } from './site-cache.ts';

export type SiteSource = Pick<Snapshot, 'namespace' | 'digest' | 'files' | 'level'>;

const noPolicies = Buffer.from('policies: {}');
const emptyFiles: SourceFile[] = [
  { path: 'site.yaml', bytes: noPolicies, size: noPolicies.length, digest: sha256(noPolicies), executable: false },
];

/** For a namespace that has had no apply. It has no groups, so a target can match only names. */
export const emptySite = (namespace: string): SiteSource => ({ namespace, digest: 'empty', files: emptyFiles });

const keyOf = ({ namespace, digest, level = firstLevel }: SiteSource): string => `${namespace}/${digest}/${level}`;

/** What the server keeps in memory in order to compile. All of it can be rebuilt from the store. */
export class Sites {
  readonly fleet: FleetMirror;
  readonly layers: LayerMirror;
  readonly #loaded: SiteCache;
  readonly #reader = new BodyReader();
  readonly #indexes = new LRUCache<string, PolicyIndex>({
    maxSize: limits.cachedPolicyChars,
    sizeCalculation: ({ body }) => body.length,
  });

  constructor(
    private readonly store: Reads<'blobs' | 'rendered'> & FleetSource & LayerSource,
    private readonly vault: Vault,
    readonly compiler: Compiler,
    clock: Clock,
  ) {
    this.#loaded = new SiteCache(compiler, clock);
    this.fleet = new FleetMirror(store, compiler);
    this.layers = new LayerMirror(store, compiler);
  }

  /** Parses a site that has just arrived. A plan and its apply then share the result. */
  check(source: SiteSource & { files: SourceFile[] }): Promise<LoadResult> {
    return this.#using(source, async (_key, result) => result, source.files);
  }

  /** Keeps the site loaded while `work` runs with its key. */
  with<Result>(snapshot: SiteSource, work: (site: string) => Promise<Result>): Promise<Result> {
    return this.#using(snapshot, (key, result) => {
      if ('errors' in result)
        throw new TrueupError('unreadable-revision', result.errors.map(formatSiteProblem).join('\n'));
      return work(key);
    });
  }

  retryInMs(source: SiteSource): number {
    return this.#loaded.retryInMs(keyOf(source));
  }

  indexOf({ digest, body }: Pick<RenderedBody, 'digest' | 'body'>): PolicyIndex {
    let index = this.#indexes.get(digest);
    if (!index) {
      index = new PolicyIndex(digest, body, this.#reader);
      this.#indexes.set(digest, index);
    }
    return index;
  }

  /** A policy's body, if it is in memory. */
  cachedBody(digest: string): string | undefined {
    return this.#indexes.get(digest)?.body;
  }

  /** Stored policies by digest. One that retention has removed is left out. */
  async indexes(digests: Iterable<string>): Promise<Map<string, PolicyIndex>> {
    const found = new Map<string, PolicyIndex>();
    const lacking: string[] = [];
    for (const digest of digests) {
      const index = this.#indexes.get(digest);
      if (index) found.set(digest, index);
      else lacking.push(digest);
    }
    for (const [digest, body] of await this.store.rendered.bodies(this.vault, lacking)) {
      found.set(digest, this.indexOf({ digest, body }));
    }
    return found;
  }

  #using<Result>(
    source: SiteSource,
    work: (key: string, result: LoadResult) => Promise<Result>,
    files?: SourceFile[],
  ): Promise<Result> {
    const key = keyOf(source);
    const site = { key, namespace: source.namespace, files: source.files, isUpload: files !== undefined };
    return this.#loaded.using({ ...site, load: () => this.#load(key, source, files) }, (result) => work(key, result));
  }

  async #load(key: string, source: SiteSource, given?: SourceFile[]): Promise<LoadResult> {
    const { namespace, level = firstLevel } = source;
    if (given || source.files === emptyFiles) return this.compiler.load(key, namespace, given ?? emptyFiles, level);
    const needed = source.files.filter(({ path, size }) => needsBytes(path, size));
    const blobs = await this.store.blobs.get(needed.map(({ digest }) => digest));
    const files = source.files.map((file) =>
      needsBytes(file.path, file.size) ? { ...file, bytes: blobs.get(file.digest) } : file,
    );
    return this.compiler.load(key, namespace, files, level);
  }
}
