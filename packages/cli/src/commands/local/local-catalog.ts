import type { Json, JsonObject } from '@trueup/shared/json';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { SiteProblem } from '@trueup/shared/site/site-files';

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

/** A site, compiled for this machine. It is plain JSON, so that it can be kept between runs. */
export interface LocalCatalog {
  /** `digest` is the sha256 of `rendered` as JSON. */
  policies: { rendered: RenderedPolicy; digest: string; waitsFor: string[] }[];
  /** Why the other policies that target this host can't run. What they did in earlier runs stays. */
  refused: Failure[];
  warnings: SiteProblem[];
  /** The top-level keys that were read of each input. */
  reads: Record<keyof Inputs, string[]>;
}

export function policyFailure(policy: string, message: string): Failure {
  return { policy, resource: `policy:${policy}`, message };
}
