import type { Plan } from '@trueup/shared/api/changes';
import { namespaceOf } from '../sites.ts';
import type { Host } from '../world/host.ts';
import type { World } from '../world/world.ts';
import type { Stored } from './stored.ts';
import type { Wished } from './wishes.ts';

/** One plan and its apply, for as long as nothing else can be the cause of an operation. */
export interface Watch {
  namespace: string;
  /** Those that were at rest when the plan began, and have done nothing for an earlier revision since. */
  hosts: Set<Host>;
  /** What each was meant to have then. */
  before: Map<string, Wished>;
  planned?: { plan: Plan; revision: number };
  /** What the plan lacks because a rollout moved a host meanwhile. Such a plan has to be refused. */
  overtaken?: string;
}

/** All that a host's catalog is made from, apart from the sites. */
const inputsOf = ({ hosts, facts, viewsVersion }: Stored) =>
  JSON.stringify([
    [...hosts.values()].map((it) => [it.name, it.labels, it.desired.retryAt, it.ahead]),
    [...facts],
    viewsVersion,
  ]);

/** The resources and paths that the plan names for a host. Undefined where it says that it could not find out. */
function toldOf(
  { hosts, failures, blocked }: Plan,
  name: string,
): { changing: string[]; leaving: string[] } | undefined {
  const host = hosts.find((each) => each.name === name);
  if (!host || failures.some((failure) => failure.host === name)) return undefined;
  const changing = [
    ...host.changes.flatMap(({ resource, removes = [] }) => [resource, ...removes.map((path) => `file:${path}`)]),
    ...blocked.flatMap((entry) => (entry.host === name && entry.unknown) || []),
  ];
  return { changing, leaving: [...changing, ...(host.unmanaged ?? []).map(({ resource }) => resource)] };
}

/** Invariant 9. Crashes, restarts and the network's faults go on meanwhile, since none of them excuses a plan. */
export class Plans {
  #watch: Watch | undefined;

  constructor(private readonly world: World) {}

  begin(namespace: string): Watch {
    const { hosts, oracle } = this.world;
    const isAtRest = ({ name, engine, witness }: Host) => {
      const [view, agent] = [oracle.stored.hosts.get(name), engine?.agentReport()];
      const isCurrent = view && !view.isQueued && agent?.catalog?.id === view.desired.id;
      const isIdle = witness.calls === 0 && engine?.unacknowledged(1).length === 0;
      const isAlone = hosts.filter((other) => other.name === name).length === 1;
      return isCurrent && isIdle && isAlone && engine.policyReports().every(({ status }) => status !== 'converging');
    };
    const atRest = oracle.stored.inputs.length > 0 ? [] : hosts.filter(isAtRest);
    const before = new Map(atRest.map(({ name, witness }) => [name, witness.wished]));
    this.#watch = { namespace, hosts: new Set(atRest), before };
    return this.#watch;
  }

  /** `wanted` gives the files that the planned site declares for a host. */
  planned(watch: Watch, planned: Required<Watch>['planned'], wanted: (host: string) => string[]): void {
    if (watch !== this.#watch) return;
    const { oracle } = this.world;
    watch.planned = planned;
    for (const { name, witness } of watch.hosts) {
      const told = toldOf(planned.plan, name);
      const [before, now] = [watch.before.get(name), witness.wished];
      const hasMoved = now.targets[watch.namespace] !== before.targets[watch.namespace];
      // A policy that unblocks meanwhile may reach the host only after it has answered.
      const held = [...now.enforced.keys()].filter((path) => hasMoved || before.enforced.has(path));
      const leaving = held.filter((path) => namespaceOf(path) === watch.namespace && !wanted(name).includes(path));
      // Its earlier revision is enforced in place of the catalog's.
      if (!told || witness.hasUnconfirmedPolicy) continue;
      const untold = leaving.find((path) => !told.leaving.includes(`file:${path}`));
      const omission = untold && `The plan doesn't say that ${untold} is no longer managed on ${name}.`;
      if (hasMoved) watch.overtaken ??= omission;
      else oracle.broken(9, omission);
    }
  }

  concerns(namespace: string): boolean {
    return this.#watch?.namespace === namespace;
  }

  /** Something has happened that changes machines for a reason of its own. */
  disturb(): void {
    this.#watch = undefined;
  }

  committed(before: Stored, after: Stored): void {
    if (!this.#watch) return;
    if (after.latest?.plan === this.#watch.planned?.plan.id) this.world.oracle.broken(9, this.#watch.overtaken);
    const isAnotherChange =
      after.latest?.id !== before.latest?.id && after.latest?.plan !== this.#watch.planned?.plan.id;
    const isRollback = after.latest?.id !== before.latest?.id && after.latest?.kind === 'rollback';
    if (isAnotherChange || isRollback || inputsOf(before) !== inputsOf(after)) this.disturb();
  }

  /** The host is about to change a resource. A crash has none, and may leave a notification owed. */
  acts(host: Host, operation?: { namespace: string; resource: string }): void {
    const watch = this.#watch;
    if (!watch?.hosts.has(host)) return;
    const { namespace, planned } = watch;
    const { witness, name } = host;
    if (witness.wished.targets[namespace] !== planned?.revision || !planned || witness.hasUnconfirmedPolicy) {
      watch.hosts.delete(host);
      return;
    }
    const told = toldOf(planned.plan, name);
    if (!told || operation?.namespace !== namespace) return;
    this.world.chance.count('operation held against its plan');
    if (told.changing.includes(operation.resource)) return;
    // A rollout has brought a purge since the plan, and that takes what the team's plan lets go of.
    const purgesAnew = namespace === 'team' && witness.wished.purges && !watch.before.get(name).purges;
    if (purgesAnew && told.leaving.includes(operation.resource)) return;
    this.world.oracle.broken(9, `${name} changes ${operation.resource}, which its plan left out: [${told.changing}].`);
  }
}
