import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { validateSite } from '../check/validate-site.ts';
import { parseTarget } from '../inventory/targets.ts';
import { readPackedFolder } from '../parse/packed-folder.ts';
import { Memo } from '../render/memo.ts';
import { writtenResources } from '../render/written-resources.ts';
import type { Site } from '../site/site.ts';
import type { SiteProblem } from '../site/site-files.ts';
import { quote } from '../site/wording.ts';
import { findCauses } from './causes.ts';
import type { Compiler } from './compiler.ts';
import { explain } from './explain.ts';
import { Fleet } from './fleet.ts';
import { type CompilerState, LoadedSite } from './loaded-site.ts';
import { Runaways } from './runaways.ts';

export interface CompilerOptions extends Partial<Pick<CompilerState, 'runaways' | 'onWork'>> {
  /** A secret of the server's, which makes the digest of a sensitive policy unguessable. */
  saltKey: string | Uint8Array;
  memoBytes?: number;
  /** For a machine with no server, which is in no namespace: a site's `namespace` key refuses nothing. */
  ignoreNamespaceKey?: boolean;
}

/** A site's `namespace` key guards against applying it in the wrong place. It never chooses the namespace. */
function wrongNamespace({ namespace }: Site, sentTo: string): SiteProblem | undefined {
  if (namespace === undefined || namespace.name === sentTo) return undefined;
  const { name, place } = namespace;
  const fault = `This site is for the namespace ${quote(name)}, not ${quote(sentTo)}.`;
  return { ...place, message: `${fault} Use --namespace ${name}, or change "namespace" here.` };
}

/** Compiles on the caller's thread. Templates have their limits on steps and memory, but nothing stops a slow regex. */
export function createCompiler(options: CompilerOptions): Compiler {
  const { saltKey, memoBytes = limits.compileMemoBytes } = options;
  // By default no time passes, so a template that ran away is never tried again.
  const { runaways = new Runaways({ now: () => 0 }), onWork = (): void => {} } = options;
  const [fleet, counts] = [new Fleet(), { rendered: 0, reused: 0 }];
  const state = { saltKey, fleet, memo: new Memo(memoBytes), runaways, counts, onWork };
  const sites = new Map<string, LoadedSite>();

  function loaded(key: string): LoadedSite {
    const site = sites.get(key);
    if (!site) throw new TrueupError('site-not-loaded', `The site ${key} is not loaded.`);
    return site;
  }

  function unload(key: string): void {
    if (sites.delete(key)) runaways.forget(key);
  }

  return {
    async load(key, namespace, files, level) {
      const { warnings, ...result } = validateSite(files, level);
      if ('errors' in result) return { warnings, errors: result.errors };
      const refusal = options.ignoreNamespaceKey ? undefined : wrongNamespace(result.site, namespace);
      if (refusal) return { warnings, errors: [refusal] };
      unload(key);
      const site = new LoadedSite(key, namespace, result.site, state);
      sites.set(key, site);
      return { warnings, summary: site.summary() };
    },
    readPackedFolder,
    unload: async (key) => unload(key),
    updateFleet: async (changed, removed) => fleet.update(changed, removed),
    updateLayer: async (layer, changed, unset) => fleet.updateLayer(layer, changed, unset),
    compile: async (requests) => requests.map((request) => loaded(request.site).compile(request)),
    compileTask: async (requests) => requests.map((request) => loaded(request.site).compileTask(request)),
    select: async (key, hosts) =>
      loaded(key)
        .fleet.select(parseTarget(hosts))
        .map(({ name }) => name),
    written: async (key, policy) => writtenResources(loaded(key).site, policy),
    outputs: async (key, draining) => loaded(key).outputs(draining),
    explain: async (request) => explain(loaded(request.site), request),
    causes: async (request) => findCauses(loaded(request.site), fleet, request),
    counts: async () => ({ ...counts }),
    async close() {
      for (const key of sites.keys()) unload(key);
    },
  };
}
