import type { HostStatus } from '@trueup/shared/api/hosts';
import type { UpdateFilter } from '@trueup/shared/api/updates';
import { rebootInWords } from '@trueup/shared/api/wording';
import type { VNode } from 'preact';
import { linkTo } from '../address.ts';
import type { QueryResult } from '../api/client.ts';
import { useQuery } from '../api/use-query.ts';
import { Choice } from '../components/filters.tsx';
import { HostLinks } from '../components/links.tsx';
import { Notice } from '../components/notice.tsx';
import { Panel } from '../components/panel.tsx';
import { Table } from '../components/table.tsx';
import { Ago } from '../components/time.tsx';
import { count, number } from '../wording.ts';

/** It polls, because no event tells of updates. */
const refreshMs = 15_000;

const choices = new Map<string, { text: string; filter: UpdateFilter }>([
  ['pending', { text: 'Updates pending', filter: { updates: true } }],
  ['security', { text: 'Security updates pending', filter: { 'security-updates': true } }],
  ['reboot-required', { text: 'Reboot required', filter: { 'reboot-required': true } }],
]);

export interface UpdateMatches {
  hosts: Map<string, HostStatus>;
  unreported: Set<string>;
}

export function UpdateChoice(): VNode {
  const options = [...choices].map(([value, { text }]): [string, string] => [value, text]);
  return <Choice label="Updates" param="updates" options={[['', 'Patched or not'], ...options]} />;
}

export function useUpdateMatches(choice: string | undefined): QueryResult<UpdateMatches> {
  const filter = choices.get(choice ?? '')?.filter;
  return useQuery(
    [choice],
    async (client) => {
      const matches: UpdateMatches = { hosts: new Map(), unreported: new Set() };
      if (!filter) return matches;
      await client.list('GET /hosts', filter, ({ hosts, unreported = [] }) => {
        for (const host of hosts) matches.hosts.set(host.name, host);
        for (const name of unreported) matches.unreported.add(name);
        return hosts;
      });
      return matches;
    },
    filter ? { everyMs: () => refreshMs } : {},
  );
}

const amount = (known: number | undefined): string => (known === undefined ? 'unknown' : number(known));

/** `among` are the hosts that fit the other filters. */
export function UpdatesPanel({ matches, among }: { matches: UpdateMatches; among: HostStatus[] }): VNode {
  const unreported = among.map(({ name }) => name).filter((name) => matches.unreported.has(name));
  return (
    <>
      {unreported.length > 0 && (
        <Notice status="unknown">
          Not searched, having not reported this: {count(unreported.length, 'host')}
          <HostLinks names={unreported} first={10} />
        </Notice>
      )}
      <Panel title="Updates">
        <Table
          rows={among.flatMap(({ name }) => matches.hosts.get(name) ?? [])}
          first={20}
          wide={['Host']}
          empty="No host that has reported matches."
          columns={{
            Host: ({ name }) => <a href={linkTo(['hosts', name, 'updates'])}>{name}</a>,
            Updates: ({ updates }) => amount(updates?.count),
            Security: ({ updates }) => amount(updates?.security),
            'Lists dated': ({ updates }) => updates?.listsDate && <Ago at={updates.listsDate} />,
            Reboot: ({ updates }) => rebootInWords(updates),
          }}
        />
      </Panel>
    </>
  );
}
