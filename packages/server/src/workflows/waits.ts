import { sha256 } from '@trueup/shared/digest';
import { canonicalJson } from '@trueup/shared/json';
import type { WaitsFor } from '../compile/compiler.ts';
import { type Host, holdingOf, reportOn } from '../hosts/host.ts';
import { chunks } from '../store/chunks.ts';
import type { Condition } from '../store/conditions.ts';
import { readHosts } from '../store/hosts.ts';
import type { Namespace, Revision } from '../store/namespaces.ts';
import type { CompilePass } from './compile-pass.ts';

/** Judges each `waits_for` once per pass, however many hosts it holds back. */
export class Waits {
  readonly #judged = new Map<string, Promise<Condition | undefined>>();

  constructor(private readonly pass: CompilePass) {}

  /** Undefined when it holds. */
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
    const { sites, store } = this.pass.core;
    const namespace = this.pass.namespaces.find(({ name }) => name === revision.namespace);
    const names = await sites.with(revision, (site) => sites.compiler.select(site, hosts));
    if (names.length === 0 || !namespace) return `It waits for policy "${policy}" on ${label}, which matches no host.`;
    // A candidate is previewed as it will be once what it awaits has converged.
    if (this.pass.candidate?.revision === revision) return undefined;

    let converged = 0;
    for (const some of chunks(names)) {
      const count = await this.#countConverged(namespace, revision, policy, [
        ...(await readHosts(store.db, some)).values(),
      ]);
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
    hosts: Host[],
  ): Promise<number | undefined> {
    const targetOf = await this.pass.targets(hosts.map(({ name }) => name));
    const without: Host[] = [];
    for (const host of hosts) {
      const holding = holdingOf(host, namespace.name);
      const assignment = holding?.assignments.find((each) => each.policy === policy);
      if (!holding || !assignment) without.push(host);
      else if (holding.target !== targetOf(host.name, namespace) || assignment.revision !== holding.target)
        return undefined;
      else if (reportOn(host, namespace.name, assignment)?.status !== 'converged') return undefined;
    }
    const behind = hosts.filter(({ name }) => targetOf(name, namespace) < revision.number);
    if (await this.#awaitTheirStep(namespace, behind)) return undefined;
    if (without.length === 0) return hosts.length;
    const compiled = await this.pass.compile(
      revision,
      without.map((host) => ({ host, only: [policy] })),
    );
    return compiled.flat().some(({ outcome }) => outcome !== 'absent') ? undefined : hosts.length - without.length;
  }

  /** A host that a rollout leaves behind counts as it is, unless the rollout has a change for it. */
  async #awaitTheirStep({ lastChange }: Namespace, hosts: Host[]): Promise<boolean> {
    if (hosts.length === 0) return false;
    const waiting = await this.pass.core.store.db
      .selectFrom('rollout_hosts')
      .select('host')
      .where('rollout', '=', lastChange)
      .where(
        'host',
        'in',
        hosts.map(({ name }) => name),
      )
      .limit(1)
      .execute();
    return waiting.length > 0;
  }
}
