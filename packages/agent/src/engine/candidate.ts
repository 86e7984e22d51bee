import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import { heldManifests, unconfirmedPolicies } from './install.ts';
import type { Parts } from './parts.ts';
import { Declared } from './plan/declared.ts';
import { Departures } from './plan/departures.ts';
import { Plan } from './plan/plan.ts';
import { wantedAgain } from './plan/sameness.ts';
import { Lane, revertStep, type Step, stepsOf } from './plan/step.ts';
import { StepIndex } from './plan/step-index.ts';

export interface Candidate {
  /** Which of the held policies it replaces. */
  replaces(lane: Pick<Lane, 'namespace' | 'policy'>): boolean;
  candidate: RenderedPolicy[];
  /** Its manifest takes the place of that namespace's. */
  namespace: string;
  manifest?: RenderedPolicy;
  manifestsSince?: number;
}

/** A move to a candidate, as `install` would make it, with nothing journalled. */
export interface PlannedMove {
  /** The candidate's own steps, and the reverts that it brings or finds. */
  plan: Plan;
  /** With the steps of other namespaces. */
  declared: Declared;
  departures: Departures;
  /** The steps that the candidate replaces, dormant ones included. */
  replaced: Step[];
  wasDormant: ReadonlySet<Step>;
}

export function planCandidate(parts: Parts, request: Candidate): PlannedMove {
  const { journal, providers, scheduler, machine } = parts;
  const { replaces, candidate, namespace, manifest, manifestsSince } = request;
  const lanes = new Map<string, Lane>();
  for (const policy of candidate) {
    const lane = new Lane(policy.namespace, policy.name);
    lane.steps = stepsOf(lane, policy, () => 0, providers.find);
    machine.protectState(lane.steps);
    lanes.set(lane.key, lane);
  }
  const held = scheduler.plan.declared;
  const others = held.live.steps.filter((step) => !replaces(step.lane));
  const live = new StepIndex(others.concat([...lanes.values()].flatMap((lane) => lane.steps)));
  const manifests = [
    ...heldManifests(parts).filter((each) => each.namespace !== namespace),
    ...(manifest ? [manifest] : []),
  ];
  const unconfirmed = unconfirmedPolicies(parts).filter(
    (each) => !replaces({ namespace: each.namespace, policy: each.name }),
  );
  const declared = new Declared(live, { manifests, unconfirmed, find: providers.find });
  const before = new StepIndex([...held.live.steps, ...held.dormant.steps]);
  const catalog = journal.table('catalogs').get('held');
  const heldVersion = catalog?.version ?? 0;
  const departures = new Departures({
    before,
    after: declared,
    replaced: journal.table('replaced').rows,
    manifests: manifestsSince !== undefined && heldVersion >= manifestsSince ? manifests : undefined,
    resyncedAt: catalog?.resyncedAt,
    unenforced: new Set(
      candidate.flatMap(({ namespace, name, enforce }) => (enforce ? [] : policyKey({ namespace, policy: name }))),
    ),
    isAlias: machine.aliasesIn(declared),
  });
  const { reverts, dormant } = departures.plan();
  declared.dormant = new StepIndex(dormant);

  // Reverts that a hold or a failure has put off are still to come, unless the candidate wants their resources back.
  const calledOff = wantedAgain(scheduler.plan.order, live);
  const unfinished = scheduler.plan.order.flatMap((step) => {
    const record = step.revert && replaces(step.lane) ? journal.table('reverts').get(step.revert.key) : undefined;
    const isCalledOff = record?.left && (calledOff.has(record.left.identity) || declared.putsOff(step));
    return record && !isCalledOff && !departures.isWithdrawn(step, held) ? [record] : [];
  });
  const leaving: Lane[] = [];
  for (const [at, revert] of [...unfinished, ...reverts].entries()) {
    const lane = lanes.get(policyKey(revert)) ?? new Lane(revert.namespace, revert.policy);
    if (!lanes.has(lane.key)) leaving.push(lane);
    lanes.set(lane.key, lane);
    lane.reverts.push(revertStep(lane, String(at), revert, providers.find));
  }
  const plan = new Plan([...new Set([...leaving, ...lanes.values()])]);
  const replaced = before.steps.filter((step) => replaces(step.lane));
  return { plan, declared, departures, replaced, wasDormant: new Set(held.dormant.steps) };
}
