import type { VNode } from 'preact';
import { useQuery } from '../api/use-query.ts';
import { Choice, Search } from '../parts/filters.tsx';
import { Heading } from '../parts/heading.tsx';
import { Pager, rowsPerPage } from '../parts/links.tsx';
import { Loaded } from '../parts/loaded.tsx';
import { Mark } from '../parts/status.tsx';
import { Table } from '../parts/table.tsx';
import { Message } from '../parts/texts.tsx';
import { ExactTime } from '../parts/time.tsx';
import { useParam } from '../shell/address.ts';
import { EventSubject, statusOfEvent } from './event-parts.tsx';

const types: [string, string][] = [
  ['', 'All events'],
  ['host', 'Hosts'],
  ['resources', 'Changes'],
  ['operation', 'Failed operations'],
  ['drift', 'Drift'],
  ['policy', 'Policies'],
  ['compile', 'Compile errors'],
  ['revision', 'Revisions'],
  ['rollout', 'Rollouts'],
];

export function EventsView(): VNode {
  const query = { type: useParam('type'), host: useParam('host'), cursor: useParam('cursor'), limit: rowsPerPage };
  const answer = useQuery([query], (client) => client.call('GET /event-log', { query }), { on: () => !query.cursor });
  return (
    <>
      <Heading title="Events">
        <Search label="A host's whole name" param="host" />
        <Choice label="Type of event" param="type" options={types} />
      </Heading>
      <div class="panel">
        <Loaded answer={answer}>
          {({ events, nextCursor }) => (
            <>
              <Table
                rows={events}
                wide={['What happened']}
                empty="There are no such events."
                columns={{
                  Time: ({ at }) => <ExactTime at={at} />,
                  Type: (event) => (
                    <span class="status">
                      <Mark of={statusOfEvent(event)} />
                      {event.type}
                    </span>
                  ),
                  About: (event) => <EventSubject event={event} />,
                  'What happened': ({ message }) => <Message text={message} />,
                }}
              />
              <Pager nextCursor={nextCursor} />
            </>
          )}
        </Loaded>
      </div>
    </>
  );
}
