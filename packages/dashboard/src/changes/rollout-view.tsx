import type { Rollout } from '@trueup/shared/api/rollouts';
import type { VNode } from 'preact';
import { linkTo } from '../address.ts';
import type { Client } from '../api/client.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { useNamespace } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { Tabs } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Notice } from '../components/notice.tsx';
import { Properties } from '../components/panel.tsx';
import { Status } from '../components/status.tsx';
import { Message } from '../components/texts.tsx';
import { ExactTime } from '../components/time.tsx';
import { titleOf } from './history-view.tsx';
import { PlanFindings } from './plan-view.tsx';
import { SiteDifference } from './revision-view.tsx';
import { isOpen, RolloutActions } from './rollout-actions.tsx';
import { RolloutSteps, watchMs } from './rollout-steps.tsx';

async function readRollout(
  client: Client,
  namespace: string,
  id: number,
): Promise<{ rollout?: Rollout; isLatest: boolean }> {
  const params = { namespace };
  const [{ rollout }, { history }] = await Promise.all([
    client.call('GET /namespaces/:namespace/rollout', { params, query: { id } }),
    client.call('GET /namespaces/:namespace/revisions', { params, query: { limit: 1 } }),
  ]);
  return { rollout, isLatest: history[0]?.id === id };
}

function Details({ rollout, tab }: { rollout: Rollout; tab: string }): VNode {
  const { id, namespace, revision, from, plan, state, reason, message, endedAt } = rollout;
  const tabLink = (...name: string[]): string => linkTo(['rollouts', id, ...name], { namespace });
  return (
    <>
      <Properties
        of={{
          Namespace: namespace !== 'default' && namespace,
          By: rollout.author,
          Started: <ExactTime at={rollout.startedAt} />,
          Ended: endedAt && <ExactTime at={endedAt} />,
          Before: from > 0 && <a href={linkTo(['revisions', from], { namespace })}>revision {from}</a>,
          Message: message && <Message text={message} />,
        }}
      />
      {reason && (
        <Notice status={state}>
          <Message text={reason} />
        </Notice>
      )}
      <Tabs of={{ Rollout: tabLink(), ...(plan && { Plan: tabLink('plan') }), 'Site changes': tabLink('site') }} />
      {tab === '' && <RolloutSteps rollout={rollout} />}
      {tab === 'plan' && plan && <PlanFindings namespace={namespace} plan={plan} />}
      {tab === 'site' && <SiteDifference namespace={namespace} from={from} to={revision} />}
    </>
  );
}

export function RolloutView({ id, tab }: { id: number; tab: string }): VNode {
  const namespace = useNamespace();
  const answer = useQuery([namespace, id], (client) => readRollout(client, namespace, id), {
    on: ofType('revision', 'rollout'),
    everyMs: ({ rollout }) => (rollout && isOpen(rollout) ? watchMs : undefined),
  });
  const { rollout, isLatest } = answer.data ?? {};
  return (
    <>
      <Heading title={rollout ? titleOf(rollout) : 'Rollout'} note={rollout && <Status of={rollout.state} />}>
        {rollout && isLatest && <RolloutActions rollout={rollout} onDone={answer.refresh} />}
      </Heading>
      <Loaded answer={answer}>{() => rollout && <Details rollout={rollout} tab={tab} />}</Loaded>
    </>
  );
}
