import type { Plan } from '@trueup/shared/api/changes';
import { endsWaiting, soakNote, stepRows } from '@trueup/shared/api/rollout-wording';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { HostLinks } from '../components/links.tsx';
import { Panel } from '../components/panel.tsx';
import { Rows } from '../components/show-more.tsx';
import { Message } from '../components/texts.tsx';
import { Ago, ExactTime } from '../components/time.tsx';
import { count, withVisibleControls } from '../wording.ts';

export function CanariesFor({ policies, hosts }: { policies: string; hosts: string[] }): VNode {
  return (
    <div class="line">
      <span class="muted">
        {hosts.length === 1 ? 'Canary' : 'Canaries'} for {policies}:
      </span>
      <HostLinks names={hosts} />
    </div>
  );
}

/** Nothing, if every host would get the revision at once. */
export function PlannedSteps({ plan }: { plan: Plan }): VNode | null {
  const { rollout } = plan;
  const rows = useMemo(() => (rollout ? stepRows(rollout) : []), [rollout]);
  if (!rollout) return null;
  const { late, windowOpensAt, notes } = rollout;
  const remarks = [...(endsWaiting(plan) ? ['Then it waits to be promoted.'] : []), ...notes];
  return (
    <Panel title="Planned steps" aside={soakNote(rollout)}>
      {windowOpensAt && (
        <p class="padded">
          No maintenance window was open. The next: <ExactTime at={windowOpensAt} /> (<Ago at={windowOpensAt} />
          ).
        </p>
      )}
      <Rows of={rows} empty="No host can take a step.">
        {({ title, hosts, others, canaries, spread, promoted }) => (
          <>
            <div class="line">
              <h3>{title}</h3>
              {promoted && <span class="chip">after a promotion</span>}
              {spread && <span class="chip">{withVisibleControls(spread)}</span>}
              <span class="muted end">{count(hosts.length, 'host')}</span>
            </div>
            {canaries.map((each) => (
              <CanariesFor policies={each.policies.join(', ')} hosts={each.hosts} />
            ))}
            {others.length > 0 && <HostLinks names={others} first={12} />}
          </>
        )}
      </Rows>
      {late.length + remarks.length > 0 && (
        <div class="padded">
          {late.length > 0 && (
            <div class="line">
              <span class="muted">Later, once they and their canaries are online and not paused or blocked:</span>
              <HostLinks names={late} />
            </div>
          )}
          <Message text={remarks.join('\n')} />
        </div>
      )}
    </Panel>
  );
}
