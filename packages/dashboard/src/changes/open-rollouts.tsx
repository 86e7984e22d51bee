// The rollouts that are running or paused, as the fleet's view, a host's and the history tell of them.
import type { HostDetail } from '@trueup/shared/api/hosts';
import { partOf, rolloutTitle, standingOf } from '@trueup/shared/api/rollout-wording';
import type { OpenRollout, RolloutWait } from '@trueup/shared/api/rollouts';
import type { ComponentChildren, VNode } from 'preact';
import { linkTo } from '../address.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { HostLink } from '../components/links.tsx';
import { Notice } from '../components/notice.tsx';
import { Message } from '../components/texts.tsx';
import { Ago, ExactTime } from '../components/time.tsx';
import { number } from '../wording.ts';

// No event tells that a soak has begun, or that a host has turned out to be late. So these views poll too.
export const openRefreshMs = 2000;
export const idleRefreshMs = 10_000;

const namesShown = 6;

export function lookOfOpen({ for: what }: RolloutWait, hasFailed: boolean): string {
  if (hasFailed) return 'failed';
  if (what === 'resume') return 'paused';
  return what === 'step' || what === 'soak' ? 'running' : 'waiting';
}

export function Wait({ of: { for: what, message, until } }: { of: RolloutWait }): VNode {
  return (
    <>
      <Message text={message} />
      {until && (
        <div>
          {what === 'window' ? 'The next one opens' : 'The soak ends'} at <ExactTime at={until} /> (<Ago at={until} />
          ).
        </div>
      )}
    </>
  );
}

/** The API gives only the first names. The rollout's own view has all. */
function FirstHosts({ label, names, total = 0 }: { label: string; names: string[]; total?: number }): VNode | null {
  const shown = names.slice(0, namesShown);
  if (shown.length === 0) return null;
  return (
    <div class="names">
      <span class="muted">{label}:</span>
      {shown.map((name) => (
        <HostLink name={name} />
      ))}
      {total > shown.length && <span class="muted">and {number(total - shown.length)} more</span>}
    </div>
  );
}

export function OpenRolloutNotice({
  rollout,
  children,
}: {
  rollout: OpenRollout;
  children?: ComponentChildren;
}): VNode {
  const { id, namespace, waits, hosts, waiting, failed } = rollout;
  const counts = Object.entries(hosts)
    .sort()
    .map(([status, amount]) => `${number(amount)} ${status}`);
  return (
    <Notice status={lookOfOpen(waits, failed.length > 0)}>
      <a href={linkTo(['rollouts', id], { namespace })}>
        {rolloutTitle(rollout)} {standingOf(rollout)}
      </a>{' '}
      <span class="muted">{counts.join(', ')}</span>
      <Wait of={waits} />
      <FirstHosts label="Failed" names={failed} total={hosts.failed} />
      <FirstHosts label="Waiting" names={waiting} total={hosts.waiting} />
      {children}
    </Notice>
  );
}

/** Without a namespace, those of all that the token reaches. */
export function OpenRollouts({ namespace }: { namespace?: string }): VNode {
  const { data } = useQuery([], (client) => client.call('GET /rollouts'), {
    on: ofType('revision', 'rollout'),
    everyMs: ({ rollouts }) => (rollouts.length > 0 ? openRefreshMs : idleRefreshMs),
  });
  const rollouts = data?.rollouts.filter((each) => namespace === undefined || each.namespace === namespace) ?? [];
  return (
    <>
      {rollouts.map((rollout) => (
        <OpenRolloutNotice rollout={rollout} />
      ))}
    </>
  );
}

export function HostRollouts({ host: { rollouts = [] } }: { host: HostDetail }): VNode {
  return (
    <>
      {rollouts.map((rollout) => (
        <OpenRolloutNotice rollout={rollout}>
          <strong>{partOf(rollout.host)}</strong>
          <Message text={rollout.host.message} />
        </OpenRolloutNotice>
      ))}
    </>
  );
}
