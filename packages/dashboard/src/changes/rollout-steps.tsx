import type { Progress } from '@trueup/shared/api/changes';
import type { Rollout, RolloutHost } from '@trueup/shared/api/rollouts';
import { groupBy } from '@trueup/shared/group-by';
import type { VNode } from 'preact';
import { linkTo } from '../address.ts';
import { useQuery } from '../api/use-query.ts';
import { cellSizeFor, HostCells } from '../components/host-cells.tsx';
import { HostLinks } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Panel } from '../components/panel.tsx';
import { Rows } from '../components/show-more.tsx';
import { lookOf, Mark, severityRank } from '../components/status.tsx';
import { Ago } from '../components/time.tsx';
import { count, number } from '../wording.ts';
import { HostMessages } from './host-messages.tsx';
import { CanariesFor } from './planned-steps.tsx';
import { isOpen } from './rollout-actions.tsx';

/** The view polls, because no event tells of a host's status in a rollout. */
export const watchMs = 1000;

/** A step with at most this many hosts, such as the canary step, lists them by name. */
const namedInStep = 5;
const stepsShown = 50;

type Tally = [status: string, hosts: number][];

const bestFirst = (tally: Tally): Tally => tally.toSorted(([a], [b]) => severityRank(b) - severityRank(a));

const tallyOf = (hosts: RolloutHost[]): Tally =>
  [...groupBy(hosts, ({ status }) => status)].map(([status, members]) => [status, members.length]);

function Counts({ of }: { of: Tally }): VNode {
  return (
    <>
      {bestFirst(of).map(([status, hosts]) => (
        <span class="status">
          <Mark of={status} />
          {number(hosts)} {status}
        </span>
      ))}
    </>
  );
}

/** The bar only repeats the counts beside it, so it is hidden from screen readers. */
function Bar({ of }: { of: Tally }): VNode {
  return (
    <div class="bar">
      {bestFirst(of).map(([status, hosts]) => (
        <div data-look={lookOf(status)} style={{ flexGrow: hosts }} />
      ))}
    </div>
  );
}

function stepTitle(step: number, members: RolloutHost[], rollout: Rollout): string {
  if (step === 0) return isOpen(rollout) ? 'Still to come' : 'Not reached';
  const isCanary = members.some(({ canaryFor }) => canaryFor) || (step === rollout.step && rollout.canaryStep);
  return isCanary ? `Step ${step}: canary` : `Step ${step}`;
}

function Canaries({ of }: { of: RolloutHost[] }): VNode {
  const canaries = of.flatMap(({ name, canaryFor }) => (canaryFor ? { name, policies: canaryFor.join(', ') } : []));
  return (
    <>
      {[...groupBy(canaries, ({ policies }) => policies)].map(([policies, alike]) => (
        <CanariesFor policies={policies} hosts={alike.map(({ name }) => name)} />
      ))}
    </>
  );
}

export function Steps({ rollout, title = 'Steps' }: { rollout: Rollout; title?: string }): VNode {
  const { hosts, soakingUntil } = rollout;
  const steps = [...groupBy(hosts, ({ step }) => step)].sort(([a], [b]) => (a || Infinity) - (b || Infinity));
  // A rollout of one host at a time has thousands of steps.
  const earlier = Math.max(0, steps.length - stepsShown);
  const tally = tallyOf(hosts);
  return (
    <Panel title={earlier > 0 ? `${title}, after the first ${number(earlier)}` : title} aside={<Counts of={tally} />}>
      <Bar of={tally} />
      <Rows of={steps.slice(earlier)} first={stepsShown} keyOf={([step]) => String(step)}>
        {([step, members]) => (
          <>
            <div class="line">
              <h3>{stepTitle(step, members, rollout)}</h3>
              {step === rollout.step && soakingUntil && (
                <span class="chip">
                  the soak ends <Ago at={soakingUntil} />
                </span>
              )}
              <span class="line muted end">
                <Counts of={tallyOf(members)} />
              </span>
            </div>
            {step === 0 ? (
              <HostLinks names={members.map(({ name }) => name)} first={12} />
            ) : (
              <HostCells
                hosts={members.map(({ name, status, message }) => ({ name, state: status, message }))}
                size={cellSizeFor(members.length <= namedInStep ? members.length : hosts.length)}
                label={stepTitle(step, members, rollout)}
              />
            )}
            <Canaries of={members} />
          </>
        )}
      </Rows>
    </Panel>
  );
}

function AffectedHosts({
  progress: { states, hosts, unconverged, recorded, unrecorded },
}: {
  progress: Progress;
}): VNode {
  const when = recorded ? 'The states are those of when the next change began.' : 'The states are those of now.';
  return (
    <>
      <Panel title="All hosts at once" aside={<Counts of={Object.entries(states)} />}>
        {hosts > 0 && <Bar of={Object.entries(states)} />}
        <p class="padded muted">
          {unrecorded
            ? 'It was made by a release that kept no record of its hosts.'
            : `It affected ${count(hosts, 'host')}. ${when}`}
        </p>
      </Panel>
      <HostMessages
        title="Not converged"
        of={unconverged.map(({ name, state, message }) => ({ host: name, status: state, message }))}
      />
    </>
  );
}

function Outcome({ rollout: { namespace, id, hosts } }: { rollout: Rollout }): VNode {
  const call = { params: { namespace }, query: { rollout: id } };
  const answer = useQuery([call], (client) => client.call('GET /namespaces/:namespace/progress', call), {
    on: () => true,
    everyMs: ({ settled }) => (settled ? undefined : watchMs),
  });
  return (
    <Loaded answer={answer}>
      {(progress) => (
        <>
          {hosts.length === 0 && <AffectedHosts progress={progress} />}
          <HostMessages
            title="What could not be undone"
            of={progress.kept.map(({ host, resource, message }) => ({
              host,
              status: 'kept',
              message: `${resource}: ${message}`,
            }))}
          />
        </>
      )}
    </Loaded>
  );
}

export const failuresOf = ({ hosts }: Rollout): { host: string; status: string; message?: string }[] =>
  hosts.flatMap(({ name, status, message }) => (status === 'failed' ? { host: name, status, message } : []));

export function RolloutSteps({ rollout }: { rollout: Rollout }): VNode {
  const { id, namespace, hosts, state } = rollout;
  return (
    <>
      <HostMessages
        title="Where it failed"
        of={failuresOf(rollout)}
        tab="operations"
        aside={<a href={linkTo(['rollouts', id, 'site'], { namespace })}>What changed in the site</a>}
      />
      {hosts.length > 0 && <Steps rollout={rollout} />}
      {((hosts.length === 0 && rollout.limit === undefined) || state === 'rolled-back') && (
        <Outcome rollout={rollout} />
      )}
    </>
  );
}
