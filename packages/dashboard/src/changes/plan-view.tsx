import { changesByHost, groupChanges } from '@trueup/shared/api/change-groups';
import type { Plan } from '@trueup/shared/api/changes';
import { policyName } from '@trueup/shared/api/wording';
import type { Change } from '@trueup/shared/protocol/report';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { useSession } from '../api/session.ts';
import { useQuery } from '../api/use-query.ts';
import { useNamespace } from '../parts/filters.tsx';
import { Heading } from '../parts/heading.tsx';
import { HostLinks } from '../parts/links.tsx';
import { Loaded } from '../parts/loaded.tsx';
import { Notice } from '../parts/notice.tsx';
import { Panel } from '../parts/panel.tsx';
import { Rows, useSome } from '../parts/some.tsx';
import { Diff, Message, ResourceName } from '../parts/texts.tsx';
import { count, number } from '../wording.ts';
import { HostMessages } from './host-messages.tsx';

function Changes({ changes }: { changes: Change[] }): VNode {
  const [shown, more] = useSome(changes, 20);
  return (
    <div class="inset">
      {shown.map((change) => (
        <>
          <div class="line">
            <span class="chip">{change.action}</span>
            <ResourceName id={change.resource} />
            <span class="muted">{policyName(change)}</span>
          </div>
          <Diff subject={change.resource} diff={change.diff} />
        </>
      ))}
      {more}
    </div>
  );
}

function Grouped({ plan, kind, title }: { plan: Plan; kind: 'changes' | 'drift'; title: string }): VNode | null {
  const groups = useMemo(() => groupChanges(changesByHost(plan, kind)), [plan, kind]);
  if (groups.length === 0 && kind === 'drift') return null;
  const affected = plan.hosts.filter((host) => host[kind].length > 0).length;
  return (
    <Panel title={title} aside={`on ${count(affected, 'host')}, of ${number(plan.hosts.length)} that answered`}>
      <Rows of={groups} first={10} empty="No host had anything to change.">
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

function Findings({ plan }: { plan: Plan }): VNode {
  const leftOut = [
    ...plan.blocked.map(({ host, policy, reason }) => ({ host, status: 'blocked', message: `${policy}: ${reason}` })),
    ...plan.offline.map((host) => ({ host, status: 'offline', message: 'It could not be asked.' })),
    ...plan.ahead.map((host) => ({ host, status: 'ahead', message: 'It takes no catalog until it is resynced.' })),
  ];
  const warnings = plan.warnings.map(({ file, line, message }) => `${file}:${line} ${message}`);
  return (
    <>
      {warnings.length > 0 && (
        <Notice status="drifted">
          <strong>{count(warnings.length, 'warning')}</strong>
          <Message text={warnings.join('\n')} />
        </Notice>
      )}
      <HostMessages title="Failures" of={plan.failures.map((failure) => ({ ...failure, status: 'failed' }))} />
      <Grouped plan={plan} kind="changes" title="Changes" />
      <Grouped plan={plan} kind="drift" title="Drift that the gate found" />
      <HostMessages title="Left out" of={leftOut} />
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
