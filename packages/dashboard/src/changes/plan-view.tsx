import type { Plan } from '@trueup/shared/api/changes';
import { type ByHost, contentsOf, groupChanges, hostsIn, type PlanContents } from '@trueup/shared/api/plan-contents';
import { plannedTaskLines } from '@trueup/shared/api/task-wording';
import { policyName } from '@trueup/shared/api/wording';
import type { Change, ResourceRef } from '@trueup/shared/protocol/report';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { useSession } from '../api/session.ts';
import { useQuery } from '../api/use-query.ts';
import { useNamespace } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { HostLinks } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Notice } from '../components/notice.tsx';
import { Panel } from '../components/panel.tsx';
import { Rows, useShowMore } from '../components/show-more.tsx';
import { Diff, Message, ResourceName } from '../components/texts.tsx';
import { count, number, withVisibleControls } from '../wording.ts';
import { HostMessages } from './host-messages.tsx';
import { PlannedSteps } from './planned-steps.tsx';

/** A change. Without an `action`, a resource that is no longer managed. */
type Item = ResourceRef & Partial<Change>;

function Changes({ changes }: { changes: Item[] }): VNode {
  const [shown, more] = useShowMore(changes, 20);
  return (
    <div class="inset">
      {shown.map((change) => (
        <>
          <div class="line">
            <span class="chip">{change.reverts ? 'revert' : (change.action ?? 'unmanaged')}</span>
            <ResourceName id={change.resource} />
            <span class="muted">{policyName(change)}</span>
          </div>
          {change.removes && <Message text={change.removes.map((thing) => `Removes ${thing}`).join('\n')} />}
          <Diff subject={change.resource} diff={change.diff} />
        </>
      ))}
      {more}
    </div>
  );
}

interface GroupedProps {
  title: string;
  items: ByHost<Item>;
  /** Text that is shown after the number of hosts. */
  note?: string;
  /** Shown when there are no items. Without it, the panel is left out. */
  empty?: string;
}

function Grouped({ title, items, note = '', empty }: GroupedProps): VNode | null {
  const groups = useMemo(() => groupChanges(items), [items]);
  if (groups.length === 0 && empty === undefined) return null;
  return (
    <Panel title={title} aside={`on ${count(hostsIn(items), 'host')}${note}`}>
      <Rows of={groups} first={10} empty={empty ?? ''}>
        {({ hosts, changes }) => (
          <>
            <div class="line">
              <strong>{count(hosts.length, 'host')}</strong>
              <HostLinks names={hosts} />
            </div>
            <Changes changes={changes} />
          </>
        )}
      </Rows>
    </Panel>
  );
}

/** What the plan removes or stops managing. It is shown first. */
function Removals({ plan, contents: { removals, unmanaged } }: { plan: Plan; contents: PlanContents }): VNode {
  const totals = [
    removals.length > 0 && count(removals.length, 'removal'),
    unmanaged.length > 0 && `${count(unmanaged.length, 'resource')} no longer managed`,
  ].filter(Boolean);
  const leaving = plan.leaving.map(({ policy, hosts }) => `Policy ${policy} leaves ${count(hosts.length, 'host')}.`);
  return (
    <>
      {totals.length + leaving.length > 0 && (
        <Notice status="failed">
          <strong>{totals.join(', ')}</strong>
          <Message text={leaving.join('\n')} />
        </Notice>
      )}
      <Grouped title="Removed or reverted" items={removals} />
      <Grouped title="No longer managed" items={unmanaged} note=", where it stays as it is" />
    </>
  );
}

function Tasks({ plan: { tasks } }: { plan: Plan }): VNode | null {
  if (!tasks) return null;
  return (
    <Panel title="Tasks" aside="They run only when started, or at their times.">
      <Rows of={tasks} first={20} keyOf={({ name }) => name}>
        {(change) => (
          <>
            <div class="line">
              <span class="chip">{change.action}</span>
              <code>{change.name}</code>
            </div>
            <Message text={plannedTaskLines(change).join('\n')} />
          </>
        )}
      </Rows>
    </Panel>
  );
}

function Findings({ plan }: { plan: Plan }): VNode {
  const contents = useMemo(() => contentsOf(plan), [plan]);
  const note = `, of ${number(plan.hosts.length)} that answered`;
  const leftOut = [
    ...plan.blocked.map(({ host, policy, reason, unknown }) => ({
      host,
      status: 'blocked',
      message: [`${policy}: ${reason}`, ...unknown.map((id) => `Unknown until then: ${id}`)].join('\n'),
    })),
    ...plan.offline.map((host) => ({ host, status: 'offline', message: 'It could not be asked.' })),
    ...plan.ahead.map((host) => ({ host, status: 'ahead', message: 'It takes no catalog until it is resynced.' })),
  ];
  const warnings = plan.warnings.map(({ file, line, message }) => `${file}:${line} ${message}`);
  return (
    <>
      {plan.limit !== undefined && (
        <Notice status="pending">
          Limited to <code>{withVisibleControls(plan.limit)}</code>: the other hosts were not previewed.
        </Notice>
      )}
      <Removals plan={plan} contents={contents} />
      {warnings.length > 0 && (
        <Notice status="drifted">
          <strong>{count(warnings.length, 'warning')}</strong>
          <Message text={warnings.join('\n')} />
        </Notice>
      )}
      <HostMessages title="Failures" of={plan.failures.map((failure) => ({ ...failure, status: 'failed' }))} />
      <Grouped
        title="Changes"
        items={contents.changes}
        note={note}
        empty={contents.removals.length === 0 ? 'No host had anything to change.' : undefined}
      />
      <Tasks plan={plan} />
      <Grouped title="Drift that the gate found" items={contents.drift} note={note} />
      <HostMessages title="Left out" of={leftOut} />
      <PlannedSteps plan={plan} />
    </>
  );
}

function PlanOfOperator({ params }: { params: { namespace: string; plan: string } }): VNode {
  const answer = useQuery([params], (client) => client.call('GET /namespaces/:namespace/plans/:plan', { params }));
  return <Loaded answer={answer}>{(plan) => <Findings plan={plan} />}</Loaded>;
}

export function PlanFindings(params: { namespace: string; plan: string }): VNode {
  if (useSession().caller.role !== 'viewer') return <PlanOfOperator params={params} />;
  return <Notice status="unknown">A plan's diffs can show any file of a host, so it needs the operator role.</Notice>;
}

export function PlanView({ id }: { id: string }): VNode {
  return (
    <>
      <Heading title="Plan" note={<code>{id}</code>} />
      <PlanFindings namespace={useNamespace()} plan={id} />
    </>
  );
}
