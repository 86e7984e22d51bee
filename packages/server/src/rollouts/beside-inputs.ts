// What rollouts and their progress need to know of staged inputs. The rounds themselves are in inputs/.
import { type Host, placementOf } from '../model/host.ts';
import { hasGone, isPending, type RolloutRecord } from '../model/rollout.ts';
import { hasRunItsCourse, hasUnreadOutcome } from '../model/staging.ts';
import { statesBut } from '../store/hosts/hosts.ts';
import type { Reads } from '../store/store.ts';

async function roundIn(store: Reads<'namespaces' | 'rollouts'>, name: string) {
  const namespace = await store.namespaces.get(name);
  const { staging } = namespace;
  return {
    namespace,
    staging,
    round: staging?.round === undefined ? undefined : await store.rollouts.find(name, staging.round),
  };
}

/**
 * Those of these failing hosts on which unproven inputs may be the cause. Their round takes the inputs back, and only
 * then does it show whether the revision is to blame.
 */
export async function tryingInputs(
  store: Reads<'namespaces' | 'rollouts'>,
  namespace: string,
  hosts: Host[],
): Promise<string[]> {
  const goingBack = hosts.filter((host) => placementOf(host, namespace)?.undo).map(({ name }) => name);
  const { round } = await roundIn(store, namespace);
  if (!round || round.state === 'completed') return goingBack;
  const participants = await store.rollouts.participantsAmong(
    round.id,
    hosts.map(({ name }) => name),
  );
  return [
    ...goingBack,
    ...participants.filter(({ done, changes }) => !done && changes.some(hasGone)).map(({ name }) => name),
  ];
}

async function hasReturnedHost(store: Reads<'rollouts' | 'hosts'>, round: RolloutRecord): Promise<boolean> {
  if (round.waits?.for !== 'hosts') return false;
  const available = new Set(await store.hosts.names({ connected: true, states: statesBut('paused', 'ahead') }));
  return (await store.rollouts.participants(round.id)).some(
    ({ name, status, changes }) => available.has(name) && status !== 'failed' && changes.some(isPending),
  );
}

/** Whether a round is at work, or may be about to begin. Nobody waits for an operator or an offline host on its behalf. */
export async function areInputsMoving(
  store: Reads<'namespaces' | 'rollouts' | 'hosts' | 'dirty' | 'settings'>,
  name: string,
): Promise<boolean> {
  const { namespace, staging, round } = await roundIn(store, name);
  if (!staging || round?.state === 'paused' || (await store.settings.get('restored'))) return false;
  if (staging.failures.some(({ unready }) => unready)) return true;
  if (staging.isStale || staging.followed.generation !== namespace.generation) return true;
  if (round && (!hasRunItsCourse(round) || hasUnreadOutcome(staging, round) || (await hasReturnedHost(store, round))))
    return true;
  return staging.seen < (await store.dirty.lastFleetTicket()) && store.dirty.hasReaders();
}

/** The latest round while it is open, or else the newest failure that is kept back. */
export async function shownInputs(
  store: Reads<'namespaces' | 'rollouts'>,
  name: string,
): Promise<RolloutRecord | undefined> {
  const { staging, round } = await roundIn(store, name);
  const id = staging?.failures.at(-1)?.id ?? staging?.latest;
  return round ?? (id === undefined ? undefined : store.rollouts.find(name, id));
}
