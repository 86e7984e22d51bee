import type { AuditEntry, AuditOutcome } from '@trueup/shared/api/audit';
import { isJsonObject } from '@trueup/shared/json';
import type { VNode } from 'preact';
import { linkWith, useParam } from '../address.ts';
import { useSession } from '../api/session.ts';
import { useQuery } from '../api/use-query.ts';
import { Choice, Search } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { Pager, rowsPerPage } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Empty } from '../components/panel.tsx';
import { Status } from '../components/status.tsx';
import { Table } from '../components/table.tsx';
import { Message } from '../components/texts.tsx';
import { ExactTime } from '../components/time.tsx';
import { withVisibleControls } from '../wording.ts';

const refreshMs = 10_000;
const outcomes: AuditOutcome[] = ['succeeded', 'refused', 'failed', 'unknown'];

function Request({ action, details, code }: AuditEntry): VNode {
  const fields = Object.entries(details).flatMap(([part, value]): [string, unknown][] =>
    isJsonObject(value) ? Object.entries(value) : [[part, value]],
  );
  const words = fields.map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return (
    <>
      <code>{withVisibleControls(action)}</code> {code && <span class="chip">{code}</span>}
      <div class="muted">
        <Message code text={words.join(' ')} />
      </div>
    </>
  );
}

function Entries(): VNode {
  const query = {
    actor: useParam('actor'),
    action: useParam('search'),
    outcome: useParam('outcome') as AuditOutcome | undefined,
    cursor: useParam('cursor'),
    limit: rowsPerPage,
  };
  const answer = useQuery([query], (client) => client.call('GET /audit', { query }), { everyMs: () => refreshMs });
  return (
    <Loaded answer={answer}>
      {({ entries, nextCursor }) => (
        <>
          <Table
            rows={entries}
            wide={['Request']}
            empty="There are no such entries."
            columns={{
              Time: ({ at }) => <ExactTime at={at} />,
              Who: ({ actor }) => (actor ? <a href={linkWith({ actor })}>{actor}</a> : 'no valid token'),
              Outcome: ({ outcome }) => <Status of={outcome} />,
              Request: (entry) => <Request {...entry} />,
              From: ({ address }) => address,
            }}
          />
          <Pager nextCursor={nextCursor} />
        </>
      )}
    </Loaded>
  );
}

export function AuditView(): VNode {
  const { role } = useSession().caller;
  return (
    <>
      <Heading title="Audit" note="Every write that was asked of the API">
        {role === 'admin' && (
          <>
            <Search label="Part of a method or path" />
            <Search label="A token's whole name" param="actor" />
            <Choice
              label="Outcome"
              param="outcome"
              options={[['', 'Any outcome'], ...outcomes.map((outcome): [string, string] => [outcome, outcome])]}
            />
          </>
        )}
      </Heading>
      <div class="panel">
        {role === 'admin' ? (
          <Entries />
        ) : (
          <Empty>The audit needs the admin role, and your token has the {role} role.</Empty>
        )}
      </div>
    </>
  );
}
