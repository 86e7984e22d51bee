import type { HostDetail, HostResource } from '@trueup/shared/api/hosts';
import { policyName } from '@trueup/shared/api/wording';
import type { Json } from '@trueup/shared/json';
import type { VNode } from 'preact';
import { linkTo, linkWith, useParam } from '../address.ts';
import { useQuery } from '../api/use-query.ts';
import { Search } from '../components/filters.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Panel, Properties } from '../components/panel.tsx';
import { Rows } from '../components/show-more.tsx';
import { Status, severityRank } from '../components/status.tsx';
import { Table } from '../components/table.tsx';
import { Diff, Message, ResourceName, Value } from '../components/texts.tsx';
import { count } from '../wording.ts';

/** A file's content is shown as the file will be. */
function Field({ of }: { of: Json }): VNode {
  return typeof of === 'string' && of !== '' ? <Message code text={of} /> : <Value of={of} />;
}

function Origin({ host, resource }: { host: string; resource: HostResource }): VNode {
  const { namespace, policy, id, version } = resource;
  const answer = useQuery([host, namespace, id, version], (client) =>
    client.call('GET /namespaces/:namespace/hosts/:host/explain', {
      params: { namespace, host },
      query: { subject: id },
    }),
  );
  return (
    <div class="inset">
      <Loaded answer={answer}>
        {({ resources }) => {
          const { place, sensitive, spec } = resources.find((each) => each.policy === policy) ?? {};
          return (
            <Properties
              of={{
                'Written at': place && <code>{place}</code>,
                History: <a href={linkTo(['hosts', host, 'operations'], { resource: id })}>Its operations</a>,
                Fields: sensitive && 'It is sensitive, and they are not shown.',
                ...Object.fromEntries(
                  Object.entries(spec ?? {}).map(([field, value]) => [field, <Field of={value} />]),
                ),
              }}
            />
          );
        }}
      </Loaded>
    </div>
  );
}

function Resources({ host }: { host: HostDetail }): VNode {
  const search = useParam('search')?.toLowerCase() ?? '';
  const opened = useParam('resource');
  const rank = ({ status }: HostResource): number => severityRank(status);
  const resources = host.resources
    .filter(({ id, policy, status }) => `${id} ${policy} ${status}`.toLowerCase().includes(search))
    .sort((a, b) => rank(a) - rank(b));
  return (
    <Panel title={count(host.resources.length, 'resource')} aside={<Search label="Search resources" />}>
      <Table
        rows={resources}
        wide={['Resource']}
        first={Math.max(100, resources.findIndex(({ id }) => id === opened) + 1)}
        empty={search ? 'No resource matches.' : 'This host has no resources.'}
        columns={{
          Status: ({ status }) => <Status of={status} />,
          Resource: (resource) => (
            <>
              <a
                class="plain unfolds"
                href={linkWith({ resource: resource.id === opened ? undefined : resource.id })}
                aria-expanded={resource.id === opened}
              >
                <ResourceName id={resource.id} />
              </a>
              <Message text={resource.message} />
              <Diff subject={resource.id} diff={resource.diff} />
              {resource.id === opened && <Origin host={host.name} resource={resource} />}
            </>
          ),
          Policy: policyName,
          Desired: ({ version }) => version,
          Applied: ({ appliedVersion, version }) =>
            appliedVersion === version ? version : <strong>{appliedVersion || 'not yet'}</strong>,
        }}
      />
    </Panel>
  );
}

export function ResourcesTab({ host }: { host: HostDetail }): VNode {
  return (
    <div class="beside">
      <Resources host={host} />
      <Panel title="Policies">
        <Rows
          of={host.policies.toSorted((a, b) => severityRank(a.status) - severityRank(b.status))}
          empty="None targets this host."
        >
          {({ namespace, policy, revision, status, message }) => (
            <>
              <div class="line">
                <strong>{policyName({ namespace, policy })}</strong>
                <a href={linkTo(['revisions', revision], { namespace })}>revision {revision}</a>
                <span class="end">
                  <Status of={status} />
                </span>
              </div>
              <Message text={message} />
            </>
          )}
        </Rows>
      </Panel>
    </div>
  );
}
