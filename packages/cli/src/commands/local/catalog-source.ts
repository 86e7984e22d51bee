import type { SourceFile } from '@trueup/language/site/site-files';
import { sha256 } from '@trueup/shared/digest';
import { canonicalJson, type JsonObject } from '@trueup/shared/json';
import { currentLevel } from '@trueup/shared/level';
import { productVersion } from '@trueup/shared/version';
import type { SiteProblems } from '../../sites/site-problems.ts';
import { type Cached, readCache, writeCache } from './catalog-cache.ts';
import type { CompiledSite, Inputs } from './compiled-site.ts';
import type { LocalHost, SiteCompiler } from './site-compiler.ts';
import type { Place } from './surroundings.ts';

/** Raise it when `CompiledSite` changes shape. */
const cacheFormat = 2;

interface Options {
  sources: SourceFile[];
  host: LocalHost;
  secrets: Inputs['secrets'];
  place: Place;
  problems: SiteProblems;
}

/** Gives this machine's catalog. The compiler is loaded only when something that the last result read has changed. */
export class CatalogSource {
  readonly #options: Options;
  readonly #key: string;
  readonly #facts: JsonObject = {};
  readonly #factsAsked = new Set<string>();
  readonly #saved: Cached | undefined;
  #latest: Cached | undefined;
  #compiler: SiteCompiler | undefined;

  constructor(options: Options) {
    this.#options = options;
    const files = options.sources.map(({ path, digest, executable }) => [path, digest, executable]);
    this.#key = sha256(canonicalJson([cacheFormat, productVersion, currentLevel, options.host, files]));
    this.#saved = readCache(options.place.stateDir, this.#key);
    this.#latest = this.#saved;
  }

  /** The same object as before, for as long as it is still right. */
  async compiledWith(store: Inputs['store']): Promise<CompiledSite> {
    const inputs = { facts: this.#facts, store, secrets: this.#options.secrets };
    // A fact is gathered once something has tried to read it, which makes that result stale.
    for (;;) {
      if (this.#latest) {
        await this.#gather(this.#latest.site.reads.facts);
        if (this.#latest.inputs === digestOf(inputs, this.#latest.site)) return this.#latest.site;
      }
      const { sources, host, problems } = this.#options;
      this.#compiler ??= await (await import('./site-compiler.ts')).SiteCompiler.open(sources, host, problems);
      const site = await this.#compiler.compile(inputs);
      this.#latest = { site, inputs: digestOf(inputs, site) };
    }
  }

  /** Keeps the latest catalog for the next run. */
  save(): void {
    if (this.#latest && this.#latest !== this.#saved) writeCache(this.#options.place.stateDir, this.#key, this.#latest);
  }

  async close(): Promise<void> {
    await this.#compiler?.close();
  }

  async #gather(keys: string[]): Promise<void> {
    const missing = keys.filter((key) => !this.#factsAsked.has(key));
    if (missing.length === 0) return;
    for (const key of missing) this.#factsAsked.add(key);
    const { factKeys, gatherFacts } = await import('@trueup/agent/facts/gather-facts');
    const wanted = factKeys.filter((key) => missing.includes(key));
    Object.assign(this.#facts, await gatherFacts(this.#options.place.root, wanted));
  }
}

function digestOf(inputs: Inputs, { reads }: CompiledSite): string {
  const kinds = ['facts', 'store', 'secrets'] as const;
  return sha256(canonicalJson(kinds.map((kind) => reads[kind].map((key) => inputs[kind][key] ?? null))));
}
