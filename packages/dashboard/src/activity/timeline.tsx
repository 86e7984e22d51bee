import type { OperationEntry } from '@trueup/shared/api/activity';
import { policyName } from '@trueup/shared/api/wording';
import type { VNode } from 'preact';
import { HostLink } from '../components/links.tsx';
import { Rows } from '../components/show-more.tsx';
import { Status } from '../components/status.tsx';
import { Diff, Message, ResourceName } from '../components/texts.tsx';
import { ExactTime } from '../components/time.tsx';

const causes: Record<string, string> = {
  catalog: 'for a new catalog',
  drift: 'to repair drift',
  notification: 'when notified',
  revert: 'to revert it',
};

interface Props {
  operations: OperationEntry[];
  empty: string;
  /** The operations are from several hosts, so each names its own. */
  named?: boolean;
}

export function Timeline({ operations, empty, named }: Props): VNode {
  return (
    <Rows of={operations} first={named ? 8 : 50} keyOf={({ host, id }) => `${host}/${id}`} empty={empty}>
      {(operation) => (
        <div class="moment">
          <span class="muted">
            <ExactTime at={operation.at} />
          </span>
          {named ? <HostLink name={operation.host} tab="operations" /> : <Status of={operation.outcome} />}
          <div>
            <div class="line">
              <ResourceName id={operation.resource} />
              <span class="muted">
                {operation.action} {causes[operation.cause]} · {policyName(operation)} · version {operation.version}
              </span>
            </div>
            <Message text={operation.message} />
            <Diff subject={operation.resource} diff={operation.diff} />
          </div>
        </div>
      )}
    </Rows>
  );
}
