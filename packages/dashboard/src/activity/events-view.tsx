import type { VNode } from 'preact';
import { useParam } from '../address.ts';
import { useQuery } from '../api/use-query.ts';
import { Choice, Search } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { Pager, rowsPerPage } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Mark } from '../components/status.tsx';
import { Table } from '../components/table.tsx';
import { Message } from '../components/texts.tsx';
import { ExactTime } from '../components/time.tsx';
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
  ['run', 'Runs'],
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
