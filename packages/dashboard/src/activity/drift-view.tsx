import type { DriftEntry, OperationEntry } from '@trueup/shared/api/activity';
import { policyName } from '@trueup/shared/api/wording';
import { groupBy } from '@trueup/shared/group-by';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { useParam } from '../address.ts';
import type { Client, List } from '../api/client.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { Choice } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { HostLinks } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Notice } from '../components/notice.tsx';
import { Panel } from '../components/panel.tsx';
import { Rows, useShowMore } from '../components/show-more.tsx';
import { Status } from '../components/status.tsx';
import { Table } from '../components/table.tsx';
import { Diff, ResourceName } from '../components/texts.tsx';
import { count, number } from '../wording.ts';
import { DriftChart } from './drift-chart.tsx';
import { Timeline } from './timeline.tsx';

type Group = [DriftEntry, ...DriftEntry[]];

/** The view polls, because no event tells of a changed diff or of the passing of time. */
const refreshMs = 30_000;

const spans: [string, string][] = [
  ['24h', 'Last 24 hours'],
  ['1h', 'Last hour'],
  ['7d', 'Last 7 days'],
  ['30d', 'Last 30 days'],
];

const widestFirst = (entries: DriftEntry[], keyOf: (entry: DriftEntry) => string): Group[] =>
  [...groupBy(entries, keyOf).values()].sort((a, b) => b.length - a.length);

const hostsOf = (entries: DriftEntry[]): string[] => [...new Set(entries.map(({ host }) => host))];

/** One resource, with each distinct diff once. */
function DriftedResource({ entries }: { entries: Group }): VNode {
  const [{ resource, status }] = entries;
  const [variants, more] = useShowMore(
    widestFirst(entries, ({ diff }) => diff),
    2,
  );
  return (
    <>
      <div class="line">
        <Status of={status} />
        <ResourceName id={resource} />
        <span class="muted">{[...new Set(entries.map(policyName))].join(', ')}</span>
        <span class="muted end">{count(hostsOf(entries).length, 'host')}</span>
      </div>
      {variants.map((variant) => (
        <>
          <HostLinks names={hostsOf(variant)} />
          <Diff subject={resource} diff={variant[0].diff} />
        </>
      ))}
      {more}
    </>
  );
}

function ByResource({ drift, status, empty }: { drift: DriftEntry[]; status: string; empty: string }): VNode {
  const groups = useMemo(
    () =>
      widestFirst(
        drift.filter((entry) => entry.status === status),
        ({ resource }) => resource,
      ),
    [drift, status],
  );
  return (
    <Rows of={groups} first={10} keyOf={([{ resource }]) => resource} empty={empty}>
      {(entries) => <DriftedResource entries={entries} />}
    </Rows>
  );
}

function History(): VNode {
  const over = useParam('over');
  const answer = useQuery([over], (client) => client.call('GET /drift/history', { query: { over } }), {
    on: ofType('drift.repaired'),
    everyMs: () => refreshMs,
  });
  const total = answer.data?.buckets.reduce((sum, { repairs }) => sum + repairs, 0);
  return (
    <div class="beside even">
      <Panel title="Drift over time" aside={total !== undefined && count(total, 'repair')}>
        <Loaded answer={answer}>{({ buckets }) => <DriftChart buckets={buckets} />}</Loaded>
      </Panel>
      <Panel title="Repaired most often">
        <Table
          rows={answer.data?.resources ?? []}
          first={5}
          wide={['Resource']}
          empty={answer.data && 'Nothing was repaired in this time.'}
          columns={{
            Resource: ({ resource }) => <ResourceName id={resource} />,
            Repairs: ({ repairs }) => number(repairs),
            Hosts: ({ hosts }) => number(hosts),
          }}
        />
      </Panel>
    </div>
  );
}

async function readDrift(client: Client): Promise<List<DriftEntry> & { repaired: OperationEntry[] }> {
  const repaired: OperationEntry[] = [];
  const drift = await client.list('GET /drift', {}, (page) => {
    repaired.push(...page.repaired);
    return page.drift;
  });
  return { ...drift, repaired };
}

export function DriftView(): VNode {
  const answer = useQuery([], readDrift, { on: ofType('drift', 'host', 'resources'), everyMs: () => refreshMs });
  return (
    <>
      <Heading title="Drift" note="What changed behind Trueup's back">
        <Choice label="Span of time" param="over" options={spans} />
      </Heading>
      <History />
      <Loaded answer={answer}>
        {({ items, truncated, repaired }) => (
          <>
            {truncated && (
              <Notice status="unknown">Only the first {count(items.length, 'difference')} are shown.</Notice>
            )}
            <Panel title="Flapping" aside="Something keeps changing these back">
              <ByResource drift={items} status="flapping" empty="Nothing flaps." />
            </Panel>
            <Panel title="Differs now" aside="Held, or not enforced. − is on the host, + is desired">
              <ByResource drift={items} status="drifted" empty="Nothing differs." />
            </Panel>
            <Panel title="Latest repairs">
              <Timeline named operations={repaired} empty="Nothing has needed a repair." />
            </Panel>
          </>
        )}
      </Loaded>
    </>
  );
}
