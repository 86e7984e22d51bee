import { type Files, filesOf, teamFilesOf } from '../sites.ts';
import { type Stored, type StoredHost, stateOf, wantedRevision } from './stored.ts';

/** What the operators have wished for one host, by one of its catalogs. */
export interface Wished {
  /** By namespace. */
  targets: Record<string, number>;
  /** Files of the newest revisions, whether or not their policies can go out, and whether each has `revert`. */
  declared: Map<string, boolean>;
  /** Files of the revisions that it is assigned, with their policies. */
  enforced: Map<string, string>;
  /** Files that have left the site, by a rollback or with `on_remove: revert`. */
  undone: Map<string, 'rollback' | 'on_remove'>;
  purges: boolean;
  rollbacks: number;
  /** Policies that were rolled back on their own, after a late canary failed. */
  withdrawn: string[];
  /** A policy has failed to compile, so what it wished can't be known in full. */
  hasBeenBroken: boolean;
}

const nothing: Wished = {
  targets: {},
  declared: new Map(),
  enforced: new Map(),
  undone: new Map(),
  purges: false,
  rollbacks: 0,
  withdrawn: [],
  hasBeenBroken: false,
};

function filesAt(stored: Stored, namespace: string, revision: number, policy: string): Files {
  const [wish, teamWish] = [stored.wishes.get(revision), stored.teamWishes.get(revision)];
  const policies = namespace === 'team' ? teamWish && teamFilesOf(teamWish) : wish && filesOf(wish);
  return policies?.get(policy) ?? {};
}

function after(before: Wished, stored: Stored, { desired }: StoredHost): Wished {
  const now: Wished = { ...before, targets: {}, declared: new Map(), enforced: new Map(), purges: false };
  now.undone = new Map(before.undone);
  for (const { namespace, target, assignments, blocked, errors } of desired.placements) {
    now.targets[namespace] = target;
    now.hasBeenBroken ||= errors.length > 0;
    for (const { policy } of [...assignments, ...blocked, ...errors]) {
      const revision = namespace === 'default' ? wantedRevision(stored, target, policy) : target;
      for (const [path, { reverts }] of Object.entries(filesAt(stored, namespace, revision, policy))) {
        now.declared.set(path, reverts === true || now.declared.get(path) === true);
      }
    }
    for (const { policy, revision } of assignments) {
      for (const path of Object.keys(filesAt(stored, namespace, revision, policy))) now.enforced.set(path, policy);
      now.purges ||= namespace === 'default' && policy === 'app' && stored.wishes.get(revision)?.purges === true;
    }
  }
  // Only the first namespace is ever rolled back.
  const rollsBack = now.targets.default < before.targets.default;
  const withdrawal = stored.unproven?.withdrawn;
  now.withdrawn = withdrawal && withdrawal.revision === now.targets.default ? withdrawal.policies : [];
  const withdrawn = now.withdrawn
    .filter((policy) => !before.withdrawn.includes(policy))
    .flatMap((policy) => Object.keys(filesAt(stored, 'default', now.targets.default, policy)));
  if (rollsBack || now.withdrawn.length > before.withdrawn.length) now.rollbacks++;
  for (const [path, reverts] of before.declared) {
    if (reverts || rollsBack || withdrawn.includes(path)) now.undone.set(path, reverts ? 'on_remove' : 'rollback');
  }
  for (const path of now.declared.keys()) now.undone.delete(path);
  return now;
}

/** Follows each host through every revision that it was meant to have, also while it is away. */
export class WishHistory {
  /** A restored store goes on from an earlier state, so they are all kept. */
  readonly #byState = new Map<string, Wished>();
  readonly #byCatalog = new Map<string | undefined, Wished>();

  committed(before: Stored, stored: Stored): void {
    for (const host of stored.hosts.values()) {
      const was = before.hosts.get(host.name);
      if (was && stateOf(was) === stateOf(host)) continue;
      const wished = after((was && this.#byState.get(stateOf(was))) ?? nothing, stored, host);
      this.#byState.set(stateOf(host), wished);
      this.#byCatalog.set(host.desired.id, wished);
    }
  }

  /** A wish that changes without a new catalog counts too: the server has judged that the host needn't know. */
  at(catalog: string | undefined): Wished {
    return this.#byCatalog.get(catalog) ?? nothing;
  }
}
