import type { SiteProblem } from '@trueup/language/site/site-files';
import type { Json, JsonObject } from '@trueup/shared/json';
import type { RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';

export const localNamespace = 'default';

export interface Failure {
  policy: string;
  /** `policy:NAME` where it is the whole policy's. */
  resource: string;
  message: string;
}

/** What compiling may read, beside the site and the host's name and labels. */
export interface Inputs {
  facts: JsonObject;
  store: Record<string, { value: Json; sensitive?: boolean }>;
  secrets: Record<string, string>;
}

export interface Candidate {
  rendered: RenderedPolicy;
  /** The sha256 of `rendered` as JSON. */
  digest: string;
  waitsFor: string[];
  /** The policies that its edges reach. */
  linked: string[];
}

/** A site, compiled for this machine. It is plain JSON, so that it can be kept between runs. */
export interface LocalCatalog {
  /** The policies that target this host, and that compile. */
  candidates: Candidate[];
  /** Why a policy can't run, whatever the others do. */
  unready: Failure[];
  /** What each policy that doesn't compile may declare. */
  written: [policy: string, resources: Resource[]][];
  /** Whether any candidates clash. Who wins depends on what earlier runs left. */
  hasConflicts: boolean;
  warnings: SiteProblem[];
  /** The top-level keys that were read of each input. */
  reads: Record<keyof Inputs, string[]>;
}

export function policyFailure(policy: string, message: string): Failure {
  return { policy, resource: `policy:${policy}`, message };
}
