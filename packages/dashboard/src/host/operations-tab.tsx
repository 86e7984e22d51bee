import type { VNode } from 'preact';
import { Timeline } from '../activity/timeline.tsx';
import { linkWith, useParam } from '../address.ts';
import { useQuery } from '../api/use-query.ts';
import { Choice } from '../components/filters.tsx';
import { Pager, rowsPerPage } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Panel } from '../components/panel.tsx';

const filters = {
  failed: { outcome: 'failed' },
  drift: { cause: 'drift' },
  revert: { cause: 'revert' },
} as const;

export function OperationsTab({ host }: { host: string }): VNode {
  const resource = useParam('resource');
  const only = filters[useParam('only') as keyof typeof filters];
  const query = { host, resource, ...only, cursor: useParam('cursor'), limit: rowsPerPage };
  const answer = useQuery([query], (client) => client.call('GET /operations', { query }), {
    on: (event) => event.host === host,
  });
  const controls = (
    <>
      {resource && (
        <a class="chip" href={linkWith({ resource: undefined })} aria-label={`Remove the filter ${resource}`}>
          {resource} ×
        </a>
      )}
      <Choice
        label="Kind of operation"
        param="only"
        options={[
          ['', 'All operations'],
          ['failed', 'Failures'],
          ['drift', 'Repairs of drift'],
          ['revert', 'Reverts'],
        ]}
      />
    </>
  );
  return (
    <Panel title="Operations, newest first" aside={controls}>
      <Loaded answer={answer}>
        {({ operations, nextCursor }) => (
          <>
            <Timeline operations={operations} empty="There are none." />
            <Pager nextCursor={nextCursor} />
          </>
        )}
      </Loaded>
    </Panel>
  );
}
