import { liveLayer, type WaitsFor } from '@trueup/language/compile/compiler';
import { sha256 } from '@trueup/shared/digest';
import { canonicalJson } from '@trueup/shared/json';
import { fittingBatches } from '../compiler/batches.ts';
import { type Assignment, type Host, type Placement, placementOf, reportOn } from '../model/host.ts';
import { policiesBehind, type Reading } from '../model/staging.ts';
import { chunks } from '../store/chunks.ts';
import type { Condition } from '../store/hosts/blocked.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Revision } from '../store/revisions.ts';
import type { CompilePass } from './compile-pass.ts';

const upcoming: Reading = { tries: () => true, retries: ({ retries }) => retries === true, base: [liveLayer] };

function hasConverged(host: Host, placement: Placement, assignment: Assignment): boolean {
  const isStuck = [...placement.blocked, ...placement.errors].some(({ policy }) => policy === assignment.policy);
  return !isStuck && !host.ahead && reportOn(host, placement.namespace, assignment)?.status === 'converged';
}

/** Judges each `waits_for` once per pass, however many hosts wait for it. */
export class Waits {
  readonly #judged = new Map<string, Promise<Condition | undefined>>();

  constructor(private readonly pass: CompilePass) {}

  /** Undefined when the condition is met. */
  unmet(revision: Revision, waitsFor: WaitsFor): Promise<Condition | undefined> {
    const { namespace, number } = revision;
    const key = canonicalJson([namespace, number, waitsFor]);
    const judged =
      this.#judged.get(key) ??
      this.#reason(revision, waitsFor).then((reason) =>
        reason === undefined ? undefined : { token: sha256(key), namespace, revision: number, waitsFor, reason },
      );
    this.#judged.set(key, judged);
    return judged;
  }

  // The reason names no host, or each host that converged would rewrite every entry that waits.
  async #reason(revision: Revision, { policy, hosts, label }: WaitsFor): Promise<string | undefined> {
    const { sites } = this.pass.deps;
    const namespace = this.pass.namespaces.find(({ name }) => name === revision.namespace);
    const names = await sites.with(revision, (site) => sites.compiler.select(site, hosts));
    if (names.length === 0 || !namespace) return `It waits for policy "${policy}" on ${label}, which matches no host.`;
    // A candidate is previewed as it will be once what it awaits has converged.
    if (this.pass.candidate?.revision === revision) return undefined;

    let converged = 0;
    for (const some of chunks(names)) {
      const count = await this.#countConverged(namespace, revision, policy, some);
      if (count === undefined) return `It waits for policy "${policy}" to converge on ${label}.`;
      converged += count;
    }
    return converged > 0 ? undefined : `It waits for policy "${policy}", which applies to no host of ${label}.`;
  }

  /** Undefined if a host that should have the policy hasn't converged on it. */
  async #countConverged(
    namespace: Namespace,
    revision: Revision,
    policy: string,
    names: string[],
  ): Promise<number | undefined> {
    const { pass } = this;
    const rows = await pass.deps.store.dirty.withLag(names, pass.fleetTicket);
    const targetOf = await pass.targets(names);
    const toRecompile: { host: Host; digest: string | undefined }[] = [];
    const { staging } = namespace;
    const inputsMove =
      staging && (staging.isStale || staging.seen < pass.fleetTicket || policiesBehind(staging).includes(policy));
    let converged = 0;
    for (const { host, lags, readsFleet } of rows) {
      const placement = placementOf(host, namespace.name);
      const assignment = placement?.assignments.find((each) => each.policy === policy);
      if (placement && assignment) {
        if (placement.target !== targetOf(host.name, namespace) || !hasConverged(host, placement, assignment))
          return undefined;
        converged++;
      }
      // A host whose inputs have just changed may be about to get another policy than the one it converged on.
      if (!assignment || ((lags || (readsFleet && inputsMove)) && assignment.revision === revision.number))
        toRecompile.push({ host, digest: assignment?.digest });
    }
    const behind = names.filter((name) => targetOf(name, namespace) < revision.number);
    // A host that a rollout has yet to move counts as it is, unless that rollout is to change this policy on it.
    const unmoved = await pass.deps.store.rollouts.participantsAmong(namespace.lastChange, behind);
    if (unmoved.some(({ changes }) => changes.some((change) => change.policy === policy))) return undefined;
    // Staged inputs that are on their way count as if they had arrived. Those that are kept back don't.
    const jobs = toRecompile.map((each) => ({ ...each, only: [policy] }));
    const assuming = pass.assuming(namespace.name, upcoming);
    for await (const [some, compiled] of fittingBatches(jobs, (some) => assuming.compile(revision, some))) {
      const stays = compiled.every(([now], index) =>
        now?.outcome === 'rendered' ? now.rendered.digest === some[index]?.digest : now?.outcome !== 'error',
      );
      if (!stays) return undefined;
    }
    return converged;
  }
}
