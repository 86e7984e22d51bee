// A round of staged inputs, as the rollout driver sees it. A host takes its step by being listed with a change that has
// gone: the reconciler then compiles that policy past the `behind` layer. How a round ends is only recorded here, and
// stage-inputs.ts acts on it, since that takes the compiler.
import { type Host, type Placement, placementOf, reportOn } from '../model/host.ts';
import { isOpen, isPending, type Participant, type PolicyChange, type RolloutRecord } from '../model/rollout.ts';
import { policiesTaken } from '../model/staging.ts';
import type { Course } from '../rollouts/course.ts';
import { endChange } from '../rollouts/record-change.ts';
import { type Health, healthOf, type Missing } from '../rollouts/steps/health.ts';
import { proofKey } from '../rollouts/steps/proof.ts';
import type { Reads, Tx } from '../store/store.ts';

export async function giveInputs(
  tx: Tx<'hosts' | 'rollouts'>,
  round: RolloutRecord,
  moving: Participant[],
): Promise<void> {
  const targets = new Map<string, number>();
  await tx.hosts.editEach(
    moving.map(({ name }) => name),
    (host, hosts) => {
      const placement = placementOf(host, round.namespace);
      if (placement) {
        placement.takesInputs = true;
        targets.set(host.name, placement.target);
      }
      // A decision that is being made now doesn't know of the step, and must not count as its result.
      host.decisions++;
      hosts.markDirty(host);
    },
  );
  await tx.rollouts.saveParticipants(
    round.id,
    moving.map((each) => ({ ...each, target: targets.get(each.name) })),
  );
}

/** Those of these policies that fail on the host, or don't compile for it. */
export function failingAmong(host: Host, namespace: string, policies: string[]): string[] {
  const { assignments = [], errors = [] } = placementOf(host, namespace) ?? {};
  const broken = assignments.filter((assignment) => {
    const status = reportOn(host, namespace, assignment)?.status;
    return status === 'failed' || status === 'reverted';
  });
  return policies.filter((policy) => [...broken, ...errors].some((each) => each.policy === policy));
}

/** New inputs give a policy a new digest, and can't be blamed for a resource of it that failed before. */
function stillExcused({ assignments }: Placement, policies: string[], priorFailures: string[]): string[] {
  const resources = priorFailures.filter((each) => each.includes(' ')).map((each) => each.slice(each.indexOf(' ') + 1));
  const changed = resources.length > 0 ? assignments.filter(({ policy }) => policies.includes(policy)) : [];
  return [...priorFailures, ...changed.flatMap(({ digest }) => [digest, ...resources.map((id) => `${digest} ${id}`)])];
}

const missed = (policies: string[], message: string): Missing[] =>
  policies.map((policy) => ({ policy, state: 'missed', message }));

const healthInRound: Course['healthOf'] = (host, { namespace }, participant, enforces): Health => {
  const placement = placementOf(host, namespace);
  // Until a failed policy's inputs are out of its catalog, that failure would be held against the policies that go on.
  if (!placement || placement.takesInputs || placement.undoesInputs)
    return { health: 'moving', message: 'Its catalog is being compiled.' };
  const policies = policiesTaken(participant);
  // What a revision's rollout has admitted, deferred or failed to compile is no matter of the inputs.
  const errors = placement.errors.filter(({ policy }) => policies.includes(policy));
  const judged = { ...placement, errors, blocked: [], admission: undefined, took: undefined };
  const health = healthOf(
    { ...host, desired: { ...host.desired, placements: [judged] } },
    { namespace, revision: placement.target },
    { ...participant, priorFailures: stillExcused(placement, policies, participant.priorFailures) },
    enforces,
  );

  const failing = failingAmong(host, namespace, policies);
  if (health.health === 'healthy') {
    return { ...health, missing: [...(health.missing ?? []), ...missed(failing, 'It fails as it did before.')] };
  }
  const hasNewRevision = participant.target !== undefined && participant.target !== placement.target;
  if (health.health === 'failed' && hasNewRevision && (participant.status === 'healthy' || failing.length === 0)) {
    return { health: 'healthy', missing: missed(policies, `It has failed since it got revision ${placement.target}.`) };
  }
  return health;
};

/** The hosts that have taken a step of a revision and are yet to show how that went. */
async function movingToRevision({ rollouts }: Reads<'rollouts'>, namespace: string): Promise<string[]> {
  const names: string[] = [];
  for (const rollout of [await rollouts.latest(namespace), await rollouts.beside(namespace, 'catch-up')]) {
    if (!rollout || !isOpen(rollout) || rollout.passed) continue;
    for (const { name } of await rollouts.firstWithStatus(rollout.id, 'moving', Number.MAX_SAFE_INTEGER))
      names.push(name);
  }
  return names;
}

export const inputsCourse = ({ store }: { store: Reads<'rollouts' | 'hosts'> }): Course => ({
  subject: () => 'A change of inputs',
  healthOf: healthInRound,

  // A host that is busy with another change, such as its first catalog, finishes that first. If it took both at once,
  // nobody could tell which of the two had broken it.
  async refresh({ namespace, proven }, stored) {
    const converging = await store.hosts.names({ states: ['converging'] });
    const busy = new Set([...converging, ...(await movingToRevision(store, namespace))]);
    // A reader at another revision must not stand in for the busy ones, since its proof would end the round for all.
    const awaited = new Set(
      stored
        .flatMap(({ name, changes }) => (busy.has(name) ? changes : []))
        .filter((change) => isPending(change) && !change.idle && !proven?.includes(proofKey(change)))
        .map(({ policy }) => policy),
    );
    const participants = stored.map((participant) => {
      const changes = participant.changes.map((change): PolicyChange => {
        const state = busy.has(participant.name) || (change.idle && awaited.has(change.policy)) ? 'blocked' : 'waiting';
        return isPending(change) && change.state !== state ? { ...change, state } : change;
      });
      return changes.every((each, at) => each === participant.changes[at]) ? participant : { ...participant, changes };
    });
    return { participants, awaiting: new Set() };
  },

  move: ({ tx, rollout }, moving) => giveInputs(tx, rollout, moving),
  complete: ({ tx, rollout }) => endChange(tx, rollout, 'completed'),
  fail: ({ tx, rollout }, reason) => endChange(tx, rollout, 'failed', reason),
});
