// Invariant 12. Here the product's views are what is judged, so they are called as the admin API calls them.
import { statusOf } from '@trueup/server/model/host-view';
import type { Rollout } from '@trueup/shared/api/rollouts';
import type { Hold } from '@trueup/shared/protocol/catalog';
import { filesOf, isBad } from '../sites.ts';
import type { Host } from '../world/host.ts';
import type { World } from '../world/world.ts';
import { hasEnded, hostsIn, type Stored } from './stored.ts';

/** An ended record may still get its `outcome`, once. A rollback marks the apply that it undoes, and gives its reason. */
export function rewroteHistory(before: Stored, after: Stored): string | undefined {
  if (after.history === before.history && after.participants === before.participants) return undefined;
  for (const was of before.history.filter(hasEnded)) {
    const record = after.history.find(({ id }) => id === was.id);
    const ended = `The ${was.kind} of revision ${was.revision} has ended`;
    const isMarked = record?.state === 'rolled-back' && was.state !== 'rolled-back';
    const free = ['turn', ...(was.outcome ? [] : ['outcome']), ...(isMarked ? ['state', 'reason'] : [])];
    const changed = Object.keys({ ...was, ...record }).find(
      (key) => !free.includes(key) && JSON.stringify(was[key]) !== JSON.stringify(record?.[key]),
    );
    if (changed) return `${ended}, and its "${changed}" changes.`;
    if (JSON.stringify(hostsIn(before, was)) !== JSON.stringify(hostsIn(after, was)))
      return `${ended}, and its hosts change.`;
  }
  return undefined;
}

export function stillMoving(shown: Rollout): string | undefined {
  const moving = hasEnded(shown) && shown.hosts.find(({ status }) => status === 'moving');
  return moving
    ? `The rollout of revision ${shown.revision} has ended, and shows ${moving.name} as moving.`
    : undefined;
}

/** A host that fails during a pause is shown as failed. It is a violation only if it lasts. */
export function hiddenFailure({ oracle: { stored }, hosts }: World): string | undefined {
  const { open } = stored;
  const wish = open?.state === 'paused' ? stored.wishes.get(open.revision) : undefined;
  if (!wish) return undefined;
  const failsOn = ({ machine }: Host, policy: string) =>
    Object.entries(filesOf(wish).get(policy) ?? {}).some(
      ([path, { content }]) =>
        isBad(content) && content === (policy === 'app' ? machine.running : machine.files.get(path)),
    );
  for (const { host: name, status, changes } of hostsIn(stored, open)) {
    const host = hosts.find(({ label, isRetired }) => label === name && !isRetired);
    const failing = changes.find(({ policy, state }) => state === 'taken' && host && failsOn(host, policy));
    if (failing && status !== 'failed')
      return `${failing.policy} fails on ${name}, and the paused rollout shows it as ${status}.`;
  }
  return undefined;
}

const isSame = (a: Hold, b: Hold) => a.by === b.by && a.resource === b.resource && a.until === b.until;

/** A hold lasts until it expires or is resumed, and is shown as delivered only once the host's agent has taken it. */
export function untrueHold(before: Stored, { oracle, hosts, chance }: World, wallTime: number): string | undefined {
  for (const [name, host] of oracle.stored.hosts) {
    const gone = before.hosts
      .get(name)
      ?.desired.holds.find(
        (hold) =>
          hold.until > wallTime &&
          !host.desired.holds.some((each) => isSame(each, hold)) &&
          ![...oracle.resuming].some(({ host, by = hold.by }) => host === name && by === hold.by),
      );
    if (gone) return `The hold of ${gone.by} on ${name} has ended, though it neither expired nor was resumed.`;
    if (host.desired.holds.length === 0) continue;
    if (host.desired.holds.length > 1) chance.count('holds that add up');
    const taken = hosts.flatMap((each) => (each.name === name ? [...each.witness.holdsTaken] : []));
    const untrue = statusOf(host).holds.find(
      (shown) => shown.delivered && !taken.some((hold) => isSame(hold, { ...shown, until: Date.parse(shown.until) })),
    );
    if (untrue) return `The hold of ${untrue.by} on ${name} is shown as delivered, and its agent never had it.`;
  }
  return undefined;
}
