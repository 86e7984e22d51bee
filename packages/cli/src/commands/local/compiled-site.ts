import type { CompiledPolicy, CompileRequest, WaitsFor } from '@trueup/language/compile/compiler';
import type { SiteProblem } from '@trueup/language/site/site-files';
import type { JsonObject } from '@trueup/shared/json';
import type { RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';

export const localNamespace = 'default';

export interface Failure {
  policy: string;
  /** `policy:NAME` where it is the whole policy's. */
  resource: string;
  message: string;
}

export function policyFailure(policy: string, message: string): Failure {
  return { policy, resource: `policy:${policy}`, message };
}

/** What compiling may read, beside the site and the host's name and labels. */
export interface Inputs {
  facts: JsonObject;
  store: CompileRequest['store'];
  secrets: Record<string, string>;
}

/** A policy as the journal keeps it. */
export interface Body {
  policy: RenderedPolicy;
  /** The sha256 of `policy` as JSON. */
  digest: string;
}

export interface LocalWait extends WaitsFor {
  /** Whether `hosts` matches this one. */
  isHere: boolean;
}

/** A site, compiled for this machine. It is plain JSON, so that it can be kept between runs. */
export interface CompiledSite {
  host: string;
  /** The policies that target this host. `written` is what one that doesn't compile may declare. */
  policies: (CompiledPolicy<Body> & { waits: LocalWait[]; written: Resource[] })[];
  /** Whether every policy can run, whatever earlier runs left. */
  isUnblocked: boolean;
  warnings: SiteProblem[];
  /** The top-level keys that were read of each input. */
  reads: Record<keyof Inputs, string[]>;
}

/** A policy that compiled, with the names of those that it waits for. */
export interface Runnable extends Body {
  waitsFor: string[];
}

export function runnablesOf({ policies }: Pick<CompiledSite, 'policies'>): Runnable[] {
  return policies.flatMap((each) =>
    each.outcome === 'rendered' ? { ...each.rendered, waitsFor: each.waits.map(({ policy }) => policy) } : [],
  );
}
