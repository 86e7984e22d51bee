import { apiPrefix } from '@trueup/shared/api/http';
import { TrueupError } from '@trueup/shared/errors';
import { groupBy } from '@trueup/shared/group-by';
import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { linkWith, useParam } from '../address.ts';
import { useQuery } from '../api/use-query.ts';
import { Search } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Empty, Panel } from '../components/panel.tsx';
import { Rows } from '../components/show-more.tsx';
import { Table } from '../components/table.tsx';
import { Command } from '../components/texts.tsx';
import { curlLine, documentPath, type Endpoint, endpointsOf, outline, topicOf } from './api-document.ts';

/** The server writes a name from the API between backticks. */
const withCode = (text = ''): ComponentChildren =>
  text.split('`').map((part, index) => (index % 2 === 1 ? <code>{part}</code> : part));

function Shapes({ title, of }: { title: string; of: Endpoint['requestBody'] }): VNode | null {
  const types = Object.entries(of?.content ?? {});
  const schema = types.length === 1 ? types[0]?.[1].schema : undefined;
  if (types.length === 0) return null;
  return (
    <>
      <h3>
        {title} <span class="muted">{types.map(([type]) => type).join(', ')}</span>
      </h3>
      {schema && <pre>{outline(schema)}</pre>}
    </>
  );
}

function EndpointDetails({ endpoint }: { endpoint: Endpoint }): VNode {
  const parameters = endpoint.parameters.filter((parameter) => parameter.in === 'query');
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => void element.current?.parentElement?.scrollIntoView({ block: 'nearest' }), []);
  return (
    <div class="inset" ref={element}>
      <Command line={curlLine(endpoint, location.origin)} />
      {parameters.length > 0 && (
        <Table
          rows={parameters}
          wide={['Takes']}
          empty=""
          columns={{
            Query: ({ name }) => <code>{name}</code>,
            Takes: ({ schema, description }) => (
              <div class="line">
                <code class="muted">{outline(schema)}</code>
                <span>{withCode(description)}</span>
              </div>
            ),
          }}
        />
      )}
      <Shapes title="Body" of={endpoint.requestBody} />
      <Shapes title="Reply" of={endpoint.responses[200]} />
    </div>
  );
}

function Entry({ endpoint }: { endpoint: Endpoint }): VNode {
  const { operationId, method, path, summary } = endpoint;
  const isOpened = useParam('route') === operationId;
  return (
    <>
      <a class="endpoint plain" href={linkWith({ route: isOpened ? undefined : operationId })} aria-expanded={isOpened}>
        <code>
          <b>{method}</b> {path}
        </code>
        <span>{withCode(summary)}</span>
        <span class="chip">
          {endpoint['x-role']}
          {endpoint['x-fleet-wide'] && ', whole fleet'}
        </span>
      </a>
      {isOpened && <EndpointDetails endpoint={endpoint} />}
    </>
  );
}

async function readEndpoints(): Promise<Endpoint[]> {
  const response = await fetch(documentPath);
  if (!response.ok) throw new TrueupError('unreachable', `${documentPath} answered HTTP ${response.status}.`);
  return endpointsOf(await response.json());
}

export function ReferenceView(): VNode {
  const answer = useQuery([], readEndpoints);
  const search = useParam('search')?.toLowerCase() ?? '';
  const matches = ({ method, path, summary }: Endpoint): boolean =>
    `${method} ${path} ${summary}`.toLowerCase().includes(search);
  return (
    <>
      <Heading title="Admin API">
        <Search label="Search routes" />
        <a href={documentPath} target="_blank" rel="noreferrer">
          openapi.json
        </a>
      </Heading>
      <p class="muted prose">
        Paths lie under <code>{apiPrefix}</code> and take a bearer token of at least the role shown. Errors are RFC 9457
        problem documents with a <code>code</code> and a <code>detail</code>. A list gives <code>nextCursor</code> while
        it has more, and writes honour <code>If-Match</code>. Expect new fields and new values.
      </p>
      <Loaded answer={answer}>
        {(endpoints) => (
          <>
            {!endpoints.some(matches) && <Empty>No route matches.</Empty>}
            {[...groupBy(endpoints.filter(matches), topicOf)].map(([topic, members]) => (
              <Panel key={topic} title={topic}>
                <Rows of={members} first={members.length} keyOf={({ operationId }) => operationId}>
                  {(endpoint) => <Entry endpoint={endpoint} />}
                </Rows>
              </Panel>
            ))}
          </>
        )}
      </Loaded>
    </>
  );
}
