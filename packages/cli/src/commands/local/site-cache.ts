import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import type { SourceFile } from '@trueup/language/site/site-files';
import { randomId, sha256 } from '@trueup/shared/digest';
import { canonicalJson, type JsonObject } from '@trueup/shared/json';
import { currentLevel } from '@trueup/shared/level';
import { productVersion } from '@trueup/shared/version';
import type { SiteProblems } from '../../sites/site-problems.ts';
import type { CompiledSite, Inputs } from './compiled-site.ts';
import type { Folders } from './folders.ts';
import type { LocalHost, SiteCompiler } from './site-compiler.ts';

/** Raise it when `CompiledSite` changes shape. */
const cacheFormat = 3;

interface Options {
  sources: SourceFile[];
  host: LocalHost;
  secrets: Inputs['secrets'];
  folders: Folders;
  problems: Pick<SiteProblems, 'refuse'>;
}

interface Cached {
  /** A digest of the inputs that compiling read. */
  inputs: string;
  site: CompiledSite;
}

/** Gives the site, compiled for this machine. It loads the compiler only if something that the last result read has changed. */
export class SiteCache {
  readonly #options: Options;
  readonly #file: string;
  readonly #key: string;
  readonly #facts: JsonObject = {};
  readonly #factsAsked = new Set<string>();
  readonly #saved: Cached | undefined;
  #latest: Cached | undefined;
  #compiler: SiteCompiler | undefined;

  constructor(options: Options) {
    this.#options = options;
    const files = options.sources.map(({ path, digest, executable }) => [path, digest, executable]);
    this.#file = path.join(options.folders.stateDir, 'compiled');
    this.#key = sha256(canonicalJson([cacheFormat, productVersion, currentLevel, options.host, files]));
    this.#saved = this.#read();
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

  /** Keeps the latest result for the next run. A failure costs only time, and the run reports a bad state folder itself. */
  save(): void {
    if (!this.#latest || this.#latest === this.#saved || hasUntracedError(this.#latest.site)) return;
    const body = JSON.stringify(this.#latest);
    const temporary = `${this.#file}.${randomId()}`;
    try {
      // It can contain secrets, as the journal beside it does.
      writeFileSync(temporary, this.#headerOf(body) + body, { mode: 0o600, flag: 'wx' });
      renameSync(temporary, this.#file);
    } catch {
      rmSync(temporary, { force: true });
    }
  }

  // The file is a line with the key, a line with the digest of the rest, and JSON. It is never flushed: one that a crash
  // damaged fails its digest, and the site is compiled again.
  #headerOf(body: Uint8Array | string): string {
    return `${this.#key}\n${sha256(body)}\n`;
  }

  #read(): Cached | undefined {
    try {
      const bytes = readFileSync(this.#file);
      const bodyStart = this.#headerOf('').length;
      const body = bytes.subarray(bodyStart);
      return bytes.toString('utf8', 0, bodyStart) === this.#headerOf(body) ? JSON.parse(body.toString()) : undefined;
    } catch {
      return undefined;
    }
  }

  async #gather(keys: string[]): Promise<void> {
    const missing = keys.filter((key) => !this.#factsAsked.has(key));
    if (missing.length === 0) return;
    for (const key of missing) this.#factsAsked.add(key);
    const { factKeys, gatherFacts } = await import('@trueup/agent/facts/gather-facts');
    const wanted = factKeys.filter((key) => missing.includes(key));
    Object.assign(this.#facts, await gatherFacts(this.#options.folders.root, wanted));
  }
}

/** A policy that ran away earlier in the run, or overflowed the stack, fails with no record of what it read. */
function hasUntracedError({ policies }: CompiledSite): boolean {
  return policies.some(
    ({ outcome, reads }) => outcome === 'error' && reads.facts.length + reads.store.length + reads.secrets.length === 0,
  );
}

function digestOf(inputs: Inputs, { reads }: CompiledSite): string {
  const kinds = ['facts', 'store', 'secrets'] as const;
  return sha256(canonicalJson(kinds.map((kind) => reads[kind].map((key) => inputs[kind][key] ?? null))));
}
