import type { HistoryEntry } from '@trueup/shared/api/rollouts';
import type { VNode } from 'preact';
import { linkTo } from '../address.ts';
import type { Client } from '../api/client.ts';
import { useSession } from '../api/session.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { Notice } from '../components/notice.tsx';
import { Ago } from '../components/time.tsx';

const endedShownMs = 86_400_000;

const phrases: Record<string, string> = {
  aborted: 'was aborted',
  failed: 'failed to roll out',
  'rolled-back': 'was rolled back',
};

async function latestApply(client: Client, namespace: string): Promise<HistoryEntry[]> {
  const call = { params: { namespace }, query: { limit: 2 } };
  const { history } = await client.call('GET /namespaces/:namespace/revisions', call);
  return history.filter(({ kind }) => kind === 'apply').slice(0, 1);
}

const isWorthShowing = ({ state, endedAt }: HistoryEntry): boolean =>
  state !== 'completed' && endedAt !== undefined && Date.now() - Date.parse(endedAt) < endedShownMs;

/** Each namespace's latest apply, for a day after it went wrong. */
export function LatestChanges(): VNode {
  const { namespaces } = useSession().caller;
  const { data = [] } = useQuery(
    [],
    async (client) => (await Promise.all(namespaces.map((namespace) => latestApply(client, namespace)))).flat(),
    { on: ofType('revision', 'rollout') },
  );
  return (
    <>
      {data.filter(isWorthShowing).map(({ id, namespace, revision, state, reason, message, author, startedAt }) => (
        <Notice status={state}>
          <a href={linkTo(['rollouts', id], { namespace })}>
            Revision {revision} {namespaces.length > 1 && `of ${namespace} `}
            {phrases[state] ?? state}
          </a>{' '}
          <span class="muted">
            {message && `“${message}”, `}by {author}, <Ago at={startedAt} />
          </span>
          <div class="clamped">{reason}</div>
        </Notice>
      ))}
    </>
  );
}
