import type { HostDetail, HostExplanation } from '@trueup/shared/api/hosts';
import type { VNode } from 'preact';
import { useParam } from '../address.ts';
import { useQuery } from '../api/use-query.ts';
import { NamespaceChoice, Search, useNamespace } from '../components/filters.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Panel } from '../components/panel.tsx';
import { Rows } from '../components/show-more.tsx';
import { Table } from '../components/table.tsx';
import { Message, Value } from '../components/texts.tsx';

type Explained = HostExplanation['values'][number];

function Source({ origin, overrode }: Explained): VNode {
  return (
    <>
      {origin.layer} <code class="muted">{origin.place}</code>
      {overrode.map(({ layer, place, value }) => (
        <div class="muted">
          overrides <code>{JSON.stringify(value).slice(0, 200)}</code> from {layer} <code>{place}</code>
        </div>
      ))}
    </>
  );
}

function Store({ params }: { params: { namespace: string; host: string } }): VNode {
  const answer = useQuery(
    [params],
    (client) => client.call('GET /namespaces/:namespace/hosts/:host/store', { params }),
    {
      on: (event) => event.host === params.host,
    },
  );
  return (
    <Panel title="Store">
      <Loaded answer={answer}>
        {({ entries }) => (
          <Rows of={entries} empty="No key is set.">
            {({ key, value, sensitive }) => (
              <>
                <strong>{key}</strong>
                {sensitive ? <div class="muted">It is sensitive, and is not shown.</div> : <Value of={value} />}
              </>
            )}
          </Rows>
        )}
      </Loaded>
    </Panel>
  );
}

function Targeting({ policies, groups }: HostExplanation): VNode {
  return (
    <Panel title="Why each policy applies" aside={groups.length > 0 && `Groups: ${groups.join(', ')}`}>
      <Rows of={policies.toSorted((a, b) => Number(b.applies) - Number(a.applies))} empty="The site has no policies.">
        {({ name, place, applies, reason }) => (
          <>
            <div class="line">
              <strong>{name}</strong>
              <code class="muted">{place}</code>
              <span class={applies ? 'end' : 'end muted'}>{applies ? 'applies' : 'does not apply'}</span>
            </div>
            <Message text={reason} />
          </>
        )}
      </Rows>
    </Panel>
  );
}

export function ValuesTab({ host }: { host: HostDetail }): VNode {
  const namespaces = [...new Set([...host.policies, ...host.blocked].map(({ namespace }) => namespace))];
  const among = namespaces.length > 0 ? namespaces : undefined;
  const params = { namespace: useNamespace(among), host: host.name };
  const search = useParam('search')?.toLowerCase() ?? '';
  const answer = useQuery(
    [params],
    (client) => client.call('GET /namespaces/:namespace/hosts/:host/explain', { params }),
    { on: (event) => event.host === host.name || event.type.startsWith('revision') },
  );
  const controls = (
    <>
      <NamespaceChoice among={among} />
      <Search label="Search keys" />
    </>
  );
  return (
    <div class="beside">
      <Panel title={answer.data ? `Data of revision ${answer.data.revision}` : 'Data'} aside={controls}>
        <Loaded answer={answer}>
          {({ values }) => (
            <Table
              rows={values.filter(({ key }) => key.toLowerCase().includes(search))}
              wide={['Key', 'Value', 'Came from']}
              empty={search ? 'No key matches.' : 'The site gives this host no data.'}
              columns={{
                Key: ({ key }) => <code>{key}</code>,
                Value: ({ value }) => <Value of={value} />,
                'Came from': (explained) => <Source {...explained} />,
              }}
            />
          )}
        </Loaded>
      </Panel>
      <div class="stack">
        {answer.data && <Targeting {...answer.data} />}
        <Store params={params} />
      </div>
    </div>
  );
}
