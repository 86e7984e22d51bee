import type { CompiledPolicy, Compiler, SiteSummary } from '@trueup/language/compile/compiler';
import type { SourceFile } from '@trueup/language/site/site';
import type { SiteProblem } from '@trueup/language/site/site-files';
import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { SiteProblems } from '../../changes/site-problems.ts';
import {
  type Candidate,
  type Failure,
  type Inputs,
  type LocalCatalog,
  localNamespace,
  policyFailure,
} from './local-catalog.ts';
import { renderWithin } from './render-within.ts';

export interface LocalHost {
  name: string;
  labels: Record<string, string>;
}

const site = 'local';

/** The server's compiler, over a fleet of one host. */
export class SiteCompiler {
  /** Stays set if rendering is cut short. The template engine is then in mid-call, and can't be closed. */
  #isRendering = false;

  private constructor(
    private readonly compiler: Compiler,
    private readonly host: LocalHost,
    private readonly summary: SiteSummary,
    private readonly warnings: SiteProblem[],
  ) {}

  static async open(sources: SourceFile[], host: LocalHost, problems: SiteProblems): Promise<SiteCompiler> {
    const { createCompiler } = await import('@trueup/language/compile/local-compiler');
    // No digest leaves this machine, so the key need not be secret.
    const compiler = createCompiler({ saltKey: 'local', ignoreNamespaceKey: true });
    const loaded = await compiler.load(site, localNamespace, sources);
    if ('summary' in loaded) return new SiteCompiler(compiler, host, loaded.summary, loaded.warnings);
    await compiler.close();
    throw problems.refuse(loaded);
  }

  async compile({ facts, store, secrets }: Inputs): Promise<LocalCatalog> {
    await this.compiler.updateFleet([{ ...this.host, facts: { ...facts }, namespaces: [localNamespace] }], []);
    const ms = Math.min(limits.policyRenderMs * (this.summary.policies.length + 1), limits.compileJobMs);
    this.#isRendering = true;
    const [compiled = []] = await renderWithin(ms, () =>
      this.compiler.compile([{ site, host: this.host.name, store, secrets }]),
    );
    this.#isRendering = false;
    const candidates: Candidate[] = compiled.flatMap((each) => {
      if (each.outcome !== 'rendered') return [];
      const rendered = JSON.parse(each.rendered.body) as RenderedPolicy;
      return {
        rendered,
        digest: sha256(JSON.stringify(rendered)),
        linked: each.outline.linked,
        waitsFor: this.#waitsOf(each.policy).map(({ policy }) => policy),
      };
    });
    const { findConflicts } = await import('@trueup/server/catalogs/conflicts');
    const written: LocalCatalog['written'] = [];
    for (const { outcome, policy } of compiled) {
      if (outcome === 'error') written.push([policy, await this.compiler.written(site, policy)]);
    }
    return {
      candidates,
      unready: [...compiled.flatMap(ownFailures), ...(await this.#waitsForOthers(candidates))],
      written,
      hasConflicts: findConflicts(candidates.map(({ rendered }) => rendered)).length > 0,
      warnings: this.warnings,
      reads: await readsOf(compiled),
    };
  }

  async close(): Promise<void> {
    if (!this.#isRendering) await this.compiler.close();
  }

  #waitsOf(policy: string): SiteSummary['policies'][number]['waitsFor'] {
    return this.summary.policies.find(({ name }) => name === policy)?.waitsFor ?? [];
  }

  async #waitsForOthers(candidates: Candidate[]): Promise<Failure[]> {
    const failures: Failure[] = [];
    for (const { rendered } of candidates) {
      for (const { policy, hosts, label } of this.#waitsOf(rendered.name)) {
        if ((await this.compiler.select(site, hosts)).length > 0) continue;
        const message = `It waits for "${policy}" on ${label}, and with no server there is no host but ${this.host.name}.`;
        failures.push(policyFailure(rendered.name, message));
      }
    }
    return failures;
  }
}

function ownFailures(compiled: CompiledPolicy): Failure[] {
  if (compiled.outcome === 'absent') return [];
  const messages =
    compiled.outcome === 'error' && !compiled.unmet?.length ? [compiled.message] : (compiled.unmet ?? []);
  return messages.map((message) => policyFailure(compiled.policy, message));
}

async function readsOf(compiled: CompiledPolicy[]): Promise<LocalCatalog['reads']> {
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
