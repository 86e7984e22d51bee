import type { Blocked } from '@trueup/shared/api/activity';
import { policyName } from '@trueup/shared/api/wording';
import { groupBy } from '@trueup/shared/group-by';
import { compareText } from '@trueup/shared/json';
import type { VNode } from 'preact';
import { linkTo } from '../address.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { Heading } from '../components/heading.tsx';
import { HostLinks } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Notice } from '../components/notice.tsx';
import { Empty, Panel } from '../components/panel.tsx';
import { Rows } from '../components/show-more.tsx';
import { Mark } from '../components/status.tsx';
import { Message } from '../components/texts.tsx';
import { Ago } from '../components/time.tsx';
import { count, naturalOrder } from '../wording.ts';

const causeTitles: Record<string, string> = {
  requires: 'A requirement does not hold',
  waits_for: 'Waiting for another policy',
  conflict: 'In conflict with another policy',
  'missing-type': 'The agent lacks a resource type',
  linked: 'Linked to a policy that is blocked',
};

const hostsAmong = (entries: Blocked[]): string => count(new Set(entries.map(({ host }) => host)).size, 'host');

function Reasons({ entries }: { entries: Blocked[] }): VNode {
  const keyOf = (entry: Blocked): string => `${policyName(entry)} ${entry.revision} ${entry.reason}`;
  const oldestFirst = entries.toSorted((a, b) => compareText(a.since, b.since));
  const groups = [...groupBy(oldestFirst, keyOf).values()].sort((a, b) => b.length - a.length);
  return (
    <Rows of={groups} keyOf={([first]) => keyOf(first)}>
      {(group) => {
        const [{ namespace, policy, revision, reason, since }] = group;
        return (
          <>
            <div class="line">
              <strong class="status">
                <Mark of="blocked" />
                {policyName({ namespace, policy })}
              </strong>
              <a href={linkTo(['revisions', revision], { namespace })}>revision {revision}</a>
              <span class="muted end">
                {hostsAmong(group)}, since <Ago at={since} />
              </span>
            </div>
            <Message text={reason} />
            <HostLinks names={group.map(({ host }) => host).sort(naturalOrder)} first={10} />
          </>
        );
      }}
    </Rows>
  );
}

export function BlockedView(): VNode {
  const answer = useQuery([], (client) => client.list('GET /blocked', {}, (page) => page.blocked), {
    on: ofType('policy', 'revision', 'rollout', 'host.removed'),
  });
  return (
    <>
      <Heading title="Blocked work" note="A blocked host keeps the policy's earlier revision, and goes on by itself" />
      <Loaded answer={answer}>
        {({ items, truncated }) => (
          <>
            {truncated && (
              <Notice status="unknown">Only the first {count(items.length, 'entry', 'entries')} are shown.</Notice>
            )}
            {items.length === 0 && (
              <div class="panel">
                <Empty>Nothing is blocked.</Empty>
              </div>
            )}
            {[...groupBy(items, ({ cause }) => cause)].map(([cause, entries]) => (
              <Panel key={cause} title={causeTitles[cause] ?? cause} aside={hostsAmong(entries)}>
                <Reasons entries={entries} />
              </Panel>
            ))}
          </>
        )}
      </Loaded>
    </>
  );
}
