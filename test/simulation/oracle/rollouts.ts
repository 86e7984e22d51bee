import { placementOn, type Stored } from './stored.ts';

/** Invariant 6. `wasHealthy` says whether a check has really held on the host, with that configuration running. */
export function passedUnhealthy(
  before: Stored,
  after: Stored,
  wasHealthy: (host: string, app: string) => boolean,
): string | undefined {
  const { rollout } = after;
  const wish = rollout && after.wishes.get(rollout.revision);
  if (!rollout || !wish?.rollout || rollout.kind !== 'apply' || before.rollout?.id !== rollout.id) return undefined;
  const participants = after.participants.filter((each) => each.rollout === rollout.id);
  const moved = participants.filter(({ step }) => step > 0);

  if (rollout.state === 'running' || rollout.state === 'paused') {
    const early = [...after.hosts.values()].find(
      (host) => placementOn(host)?.target === rollout.revision && !moved.some((each) => each.host === host.name),
    );
    if (early) return `${early.name} was given revision ${rollout.revision} before its step.`;
  }

  const was = before.rollout;
  const completes = rollout.state === 'completed' && was.state !== 'completed';
  const steps = rollout.step > was.step;
  if (!completes && !steps && !(rollout.passed && !was.passed)) return undefined;
  const behind = moved.filter(({ step }) => !steps || step < rollout.step);
  const unhealthy = behind.filter(({ host, status }) => status === 'failed' || !wasHealthy(host, wish.app));
  const unnoticed = unhealthy.filter(({ status }) => status !== 'failed');
  if (unnoticed.length === 0 && unhealthy.length <= wish.rollout.max_failed) return undefined;
  const names = unhealthy.map(({ host }) => host).join(' and ');
  return `The rollout of revision ${rollout.revision} passed step ${was.step}, though ${names} was not healthy at it.`;
}
