import type { VNode } from 'preact';
import { useQuery } from '../api/use-query.ts';
import { NamespaceChoice, useNamespace } from '../parts/filters.tsx';
import { Heading } from '../parts/heading.tsx';
import { Loaded } from '../parts/loaded.tsx';
import { Status } from '../parts/status.tsx';
import { Table } from '../parts/table.tsx';
import { CopyButton, Message, Value } from '../parts/texts.tsx';

/** New facts make no event. */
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
