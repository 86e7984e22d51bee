import type { VNode } from 'preact';
import { useQuery } from '../api/use-query.ts';
import { NamespaceChoice, useNamespace } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Status } from '../components/status.tsx';
import { Table } from '../components/table.tsx';
import { CopyButton, Message, Value } from '../components/texts.tsx';

/** The view polls, because no event tells of new facts. */
const refreshMs = 30_000;

export function OutputsView(): VNode {
  const params = { namespace: useNamespace() };
  const answer = useQuery([params], (client) => client.call('GET /namespaces/:namespace/outputs', { params }), {
    on: () => true,
    everyMs: () => refreshMs,
  });
  return (
    <>
      <Heading title="Outputs" note="Values that the site computes from the fleet">
        <NamespaceChoice />
      </Heading>
      <div class="panel">
        <Loaded answer={answer}>
          {({ outputs }) => (
            <Table
              rows={outputs}
              wide={['Value']}
              empty={
                <>
                  The site has no <code>outputs</code>.
                </>
              }
              columns={{
                Name: ({ name }) => <code>{name}</code>,
                Status: ({ status }) => <Status of={status} />,
                Value: ({ value, message }) =>
                  value === undefined ? (
                    <Message text={message} />
                  ) : (
                    <div class="copyable">
                      <Value of={value} />
                      <CopyButton text={typeof value === 'string' ? value : JSON.stringify(value)} />
                    </div>
                  ),
              }}
            />
          )}
        </Loaded>
      </div>
    </>
  );
}
