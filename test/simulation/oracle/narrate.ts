import type { RolloutRecord } from '@trueup/server/model/rollout';
import type { World } from '../world/world.ts';
import { hostsIn, placementOn, type Stored } from './stored.ts';

function narrateRollout(
  { trace, chance }: World,
  stored: Stored,
  was: RolloutRecord | undefined,
  record: RolloutRecord,
): void {
  const { beside, revision, state, step, passed, waits, reason = '' } = record;
  const kind = beside?.kind ?? record.kind;
  if (kind === 'rollback' && was?.state === 'running') chance.count('rollout: rolled-back');
  if (step > 0 && state !== was?.state) chance.count(`${beside?.kind ?? 'rollout'}: ${state}`);
  if (waits && waits.for !== was?.waits?.for) chance.count(`wait for ${waits.for}`);
  trace.note('store', () => {
    const hosts = hostsIn(stored, record).map(
      ({ host, status, changes }) =>
        `${host} ${status} (${changes.map(({ policy, kind, state }) => `${policy} ${kind} ${state}`).join(', ')})`,
    );
    return `${kind} of revision ${revision} is ${state}, step ${step}${passed ? ' passed' : ''}: ${hosts.join(', ')}. ${reason}`;
  });
}

/** Tells the trace what a commit has changed, and counts what CI wants to have seen. */
export function narrate(world: World, before: Stored, after: Stored): void {
  for (const [name, host] of after.hosts) {
    const { state, desired, server } = host;
    const was = before.hosts.get(name);
    if (state === was?.state && desired.id === was.desired.id && server === was.server) continue;
    if (state !== was?.state) world.chance.count(`state: ${state}`);
    world.trace.note('store', () => {
      const { target = 0, assignments = [], blocked = [] } = placementOn(host) ?? {};
      const has = assignments.map(({ policy, revision }) => `${policy}@${revision}`);
      const waits = blocked.map(({ policy, cause }) => `${policy} by ${cause}`);
      return `${name} is ${state}${server ? '' : ', offline'}, catalog ${desired.version}, target ${target} [${has}], blocked [${waits}]`;
    });
  }
  const rounds = after.inputs.map((record) => [before.inputs.find(({ id }) => id === record.id), record]);
  for (const [was, record] of [[before.rollout, after.rollout], [before.catchUp, after.catchUp], ...rounds]) {
    if (record && (record.id !== was?.id || record.turn !== was.turn)) narrateRollout(world, after, was, record);
  }
}
