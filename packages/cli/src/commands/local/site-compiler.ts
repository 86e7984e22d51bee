import { setFlagsFromString } from 'node:v8';
import type { CompiledPolicy, Compiler, SiteSummary } from '@trueup/language/compile/compiler';
import { createCompiler } from '@trueup/language/compile/create-compiler';
import { roleOf, type SiteProblem, type SourceFile } from '@trueup/language/site/site-files';
import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { SiteProblems } from '../../sites/site-problems.ts';
import { readWithin, renderWithin } from '../../sites/time-limits.ts';
import { type CompiledSite, type Inputs, type LocalWait, localNamespace } from './compiled-site.ts';
import { decide } from './decide.ts';

export interface LocalHost {
  name: string;
  labels: Record<string, string>;
}

const site = 'local';
const largeYamlBytes = 50_000;

/**
 * A large site makes V8 optimize much code that will soon fall idle. Without inlining that costs less, and the run is no
 * slower. A small site is left alone: the build runs one to save bytecode, which V8 takes only under the same flags.
 */
function optimizeCheaply(sources: SourceFile[]): void {
  const bytes = sources.reduce((sum, { path, size }) => sum + (roleOf(path) === 'declarations' ? size : 0), 0);
  if (bytes >= largeYamlBytes) setFlagsFromString('--no-turbo-inlining');
}

/** The compiler that a server uses, over a fleet of one host. */
export class SiteCompiler {
  private constructor(
    private readonly compiler: Compiler,
    private readonly host: LocalHost,
    private readonly summary: SiteSummary,
    private readonly warnings: SiteProblem[],
  ) {}

  static async open(
    sources: SourceFile[],
    host: LocalHost,
    problems: Pick<SiteProblems, 'refuse'>,
  ): Promise<SiteCompiler> {
    optimizeCheaply(sources);
    // No digest leaves this machine, so the key need not be secret.
    const compiler = createCompiler({ saltKey: 'local', ignoreNamespaceKey: true });
    const loaded = await readWithin(limits.compileJobMs, () => compiler.load(site, localNamespace, sources));
    if ('summary' in loaded) return new SiteCompiler(compiler, host, loaded.summary, loaded.warnings);
    throw problems.refuse(loaded);
  }

  async compile({ facts, store, secrets }: Inputs): Promise<CompiledSite> {
    const { name: host } = this.host;
    await this.compiler.updateFleet([{ ...this.host, facts: { ...facts }, namespaces: [localNamespace] }], []);
    const ms = Math.min(limits.policyRenderMs * (this.summary.policies.length + 1), limits.compileJobMs);
    const [compiled = []] = await renderWithin(ms, () => this.compiler.compile([{ site, host, store, secrets }]));
    const policies = await Promise.all(compiled.map((each) => this.#standalone(each)));
    const { refused } = await decide({ host, policies }, { policies: [] });
    const reads = await readsOf(compiled);
    return { host, policies, isUnblocked: refused.length === 0, warnings: this.warnings, reads };
  }

  /** Adds all that settling may ask of the compiler, so that a later run can settle without loading it. */
  async #standalone(compiled: CompiledPolicy): Promise<CompiledSite['policies'][number]> {
    const waits: LocalWait[] = [];
    for (const wait of this.summary.policies.find(({ name }) => name === compiled.policy)?.waitsFor ?? []) {
      waits.push({ ...wait, isHere: (await this.compiler.select(site, wait.hosts)).length > 0 });
    }
    const written = compiled.outcome === 'error' ? await this.compiler.written(site, compiled.policy) : [];
    if (compiled.outcome !== 'rendered') return { ...compiled, waits, written };
    // With no server to reach, nothing could confirm a change.
    const policy: RenderedPolicy = { ...JSON.parse(compiled.rendered.body), confirmWithinMs: undefined };
    return { ...compiled, rendered: { policy, digest: sha256(JSON.stringify(policy)) }, waits, written };
  }
}

async function readsOf(compiled: CompiledPolicy[]): Promise<CompiledSite['reads']> {
  const distinct = (keys: string[]): string[] => [...new Set(keys)];
  const factPaths = compiled.flatMap(({ reads }) => reads.facts);
  const readsAllFacts = factPaths.some((path) => path.length === 0);
  const allFacts = readsAllFacts ? (await import('@trueup/agent/facts/gather-facts')).factKeys : [];
  return {
    facts: distinct([...allFacts, ...factPaths.flatMap((path) => path.slice(0, 1))]),
    store: distinct(compiled.flatMap(({ reads }) => reads.store)),
    secrets: distinct(compiled.flatMap(({ reads }) => reads.secrets)),
  };
}
