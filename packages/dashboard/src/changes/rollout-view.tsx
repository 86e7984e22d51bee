import { namedAs, rolloutName, rolloutTitle } from '@trueup/shared/api/rollout-wording';
import type { OpenRollout, Rollout } from '@trueup/shared/api/rollouts';
import type { ComponentChildren, VNode } from 'preact';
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
import { Ago, ExactTime } from '../components/time.tsx';
import { withVisibleControls } from '../wording.ts';
import { titleOf } from './history-view.tsx';
import { HostMessages } from './host-messages.tsx';
import { readOpenInputs, StuckInputsActions } from './inputs-actions.tsx';
import { idleRefreshMs, lookOfOpen, OpenRolloutNotice, Wait } from './open-rollouts.tsx';
import { PlanFindings } from './plan-view.tsx';
import { SiteDifference } from './revision-view.tsx';
import { isKeptBack, isOpen, RollBack, SteeringActions } from './rollout-actions.tsx';
import { failuresOf, RolloutSteps, Steps, watchMs } from './rollout-steps.tsx';

interface Shown {
  rollout?: Rollout;
  isLatest: boolean;
  /** Its catch-up, and the latest round of staged inputs. Only the latest change has them. */
  beside: Rollout[];
  /** All staged inputs that are open. `beside` has one of them in full. */
  inputs: OpenRollout[];
}

async function readRollout(client: Client, namespace: string, id: number): Promise<Shown> {
  const params = { namespace };
  const { history } = await client.call('GET /namespaces/:namespace/revisions', { params, query: { limit: 1 } });
  const isLatest = history[0]?.id === id;
  const latest = isLatest ? await client.call('GET /namespaces/:namespace/rollout', { params }) : {};
  const { rollout } =
    latest.rollout?.id === id
      ? latest
      : await client.call('GET /namespaces/:namespace/rollout', { params, query: { id } });
  return {
    ...{ rollout, isLatest },
    beside: [latest.catchUp, latest.inputs].flatMap((each) => (each && (each.id === id || isOpen(each)) ? each : [])),
    inputs: isLatest ? await readOpenInputs(client, namespace) : [],
  };
}

function Standing({ rollout }: { rollout: Rollout }): VNode | null {
  const { state, reason, waits, hosts } = rollout;
  if (!waits && !reason) return null;
  const hasFailed = hosts.some(({ status }) => status === 'failed');
  return (
    <Notice status={waits ? lookOfOpen(waits, hasFailed) : state}>
      {waits ? <Wait of={waits} /> : <Message text={reason} />}
    </Notice>
  );
}

interface BesideProps {
  rollout: Rollout;
  onDone: () => void;
  /** More buttons. */
  children?: ComponentChildren;
}

function Beside({ rollout, onDone, children }: BesideProps): VNode {
  const title = rolloutTitle(namedAs(rollout));
  const isCatchUp = rollout.beside === 'catch-up';
  return (
    <section class="stack" aria-label={title}>
      <div class="line">
        <h2>{title}</h2>
        <Status of={isKeptBack(rollout) ? 'kept-back' : rollout.state} />
        {rollout.endedAt && (
          <span class="muted">
            <Ago at={rollout.endedAt} />
          </span>
        )}
        <div class="controls end">
          <SteeringActions rollout={rollout} onDone={onDone} />
          {children}
        </div>
      </div>
      <Standing rollout={rollout} />
      <HostMessages
        title={isCatchUp ? 'Late hosts that failed' : 'Readers that failed'}
        of={failuresOf(rollout)}
        tab="operations"
      />
      {rollout.hosts.length > 0 && <Steps rollout={rollout} title={isCatchUp ? 'Late hosts' : 'Readers'} />}
    </section>
  );
}

function KeptBack({ of, children }: { of: OpenRollout[]; children: ComponentChildren }): VNode {
  const title = 'Other inputs that are kept back';
  return (
    <section class="stack" aria-label={title}>
      <div class="line">
        <h2>{title}</h2>
        <div class="controls end">{children}</div>
      </div>
      {of.map((each) => (
        <OpenRolloutNotice rollout={each} />
      ))}
    </section>
  );
}

interface DetailsProps extends Pick<Shown, 'beside' | 'inputs'> {
  rollout: Rollout;
  tab: string;
  onDone: () => void;
}

function Details({ rollout, beside, inputs, tab, onDone }: DetailsProps): VNode {
  const { id, namespace, revision, from, plan, limit, message, endedAt } = rollout;
  const inFull = beside.find((each) => each.beside === 'inputs' && isOpen(each));
  const keptBack = inputs.filter(({ hasFailed, waits }) => hasFailed && waits.message !== inFull?.waits?.message);
  const actions = <StuckInputsActions namespace={namespace} open={inputs} onDone={onDone} />;
  // Beside a round, these buttons are about what is kept back, and must not look like the round's.
  const standsApart = keptBack.length > 0 && !(inFull && isKeptBack(inFull));
  const sections = (some: Rollout[]): VNode[] =>
    some.map((each) => (
      <Beside key={each.beside} rollout={each} onDone={onDone}>
        {each === inFull && !standsApart && actions}
      </Beside>
    ));
  const open = (
    <>
      {sections(beside.filter(isOpen))}
      {keptBack.length > 0 && <KeptBack of={keptBack}>{standsApart && actions}</KeptBack>}
    </>
  );
  const ended = sections(beside.filter((each) => !isOpen(each)));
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
          Limit: limit && <code>{withVisibleControls(limit)}</code>,
          Message: message && <Message text={message} />,
        }}
      />
      <Standing rollout={rollout} />
      <Tabs of={{ Rollout: tabLink(), ...(plan && { Plan: tabLink('plan') }), 'Site changes': tabLink('site') }} />
      {tab === '' && open}
      {tab === '' && <RolloutSteps rollout={rollout} />}
      {tab === '' && ended}
      {tab === 'plan' && plan && <PlanFindings namespace={namespace} plan={plan} />}
      {tab === 'site' && <SiteDifference namespace={namespace} from={from} to={revision} />}
    </>
  );
}

export function RolloutView({ id, tab }: { id: number; tab: string }): VNode {
  const namespace = useNamespace();
  const answer = useQuery([namespace, id], (client) => readRollout(client, namespace, id), {
    on: ofType('revision', 'rollout'),
    everyMs({ rollout, beside, isLatest }) {
      if ([...(rollout ? [rollout] : []), ...beside].some(isOpen)) return watchMs;
      return isLatest ? idleRefreshMs : undefined;
    },
  });
  const { rollout, isLatest, beside = [], inputs = [] } = answer.data ?? {};
  const stillOpen = [...beside.filter(isOpen).map(namedAs), ...inputs].map(rolloutName);
  const note = rollout && (
    <>
      <Status of={rollout.state} />
      {stillOpen.length > 0 && <span class="muted">Still open: {[...new Set(stillOpen)].join(', ')}</span>}
    </>
  );
  return (
    <>
      <Heading title={rollout ? titleOf(rollout) : 'Rollout'} note={note}>
        {rollout && isLatest && <SteeringActions rollout={rollout} onDone={answer.refresh} />}
        {rollout?.kind === 'apply' && isLatest && <RollBack rollout={rollout} onDone={answer.refresh} />}
      </Heading>
      <Loaded answer={answer}>
        {() => rollout && <Details {...{ rollout, beside, inputs, tab }} onDone={answer.refresh} />}
      </Loaded>
    </>
  );
}
