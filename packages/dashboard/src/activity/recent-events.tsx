import type { VNode } from 'preact';
import { useQuery } from '../api/use-query.ts';
import { Loaded } from '../components/loaded.tsx';
import { Panel } from '../components/panel.tsx';
import { Rows } from '../components/show-more.tsx';
import { Mark } from '../components/status.tsx';
import { Ago } from '../components/time.tsx';
import { withVisibleControls } from '../wording.ts';
import { EventSubject, statusOfEvent } from './event-parts.tsx';

const eventsRead = 100;
const eventsShown = 8;

export function RecentEvents(): VNode {
  const answer = useQuery(
    [],
    async (client) => {
      const { events } = await client.call('GET /event-log', { query: { limit: eventsRead } });
      // The page already shows states and running commands, so their events appear only if there are no others.
      const others = events.filter(({ type }) => type !== 'host.status' && type !== 'host.commands');
      return (others.length > 0 ? others : events).slice(0, eventsShown);
    },
    { on: () => true },
  );
  return (
    <Panel title="Recent events" aside={<a href="/events">All events</a>}>
      <Loaded answer={answer}>
        {(events) => (
          <Rows of={events} keyOf={({ id }) => String(id)} empty="Nothing has happened yet.">
            {(event) => (
              <div class="happening">
                <Mark of={statusOfEvent(event)} />
                <span class="clamped">
                  <EventSubject event={event} /> {withVisibleControls(event.message)}
                </span>
                <span class="muted">
                  <Ago at={event.at} />
                </span>
              </div>
            )}
          </Rows>
        )}
      </Loaded>
    </Panel>
  );
}
