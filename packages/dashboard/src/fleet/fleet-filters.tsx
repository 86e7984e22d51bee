import type { HostStatus } from '@trueup/shared/api/hosts';
import { policyName } from '@trueup/shared/api/wording';
import { groupBy } from '@trueup/shared/group-by';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { changeQuery, useAddress } from '../address.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { Choice, Search } from '../components/filters.tsx';
import { hostStates, Mark } from '../components/status.tsx';
import { naturalOrder, number } from '../wording.ts';
import { UpdateChoice } from './update-filter.tsx';

/** A label with more values than this, such as a serial number, is not offered as a filter. The search still finds it. */
const valuesOffered = 200;

const toggled = (list: string[], item: string): string[] =>
  list.includes(item) ? list.filter((each) => each !== item) : [...list, item];

/** The number of hosts in each state. It is also the legend, and a click filters by that state. */
export function StateCounts({ hosts }: { hosts: HostStatus[] }): VNode {
  const chosen = useAddress().searchParams.getAll('state');
  const byState = groupBy(hosts, ({ state }): string => state);
  byState.set('offline', hosts.filter(({ connected }) => !connected) as [HostStatus]);
  return (
    <fieldset class="counts" aria-label="Hosts by state">
      {[...new Set([...hostStates, ...byState.keys()])].map((state) => {
        const amount = byState.get(state)?.length ?? 0;
        return (
          <button
            type="button"
            class={amount === 0 ? 'none' : undefined}
            data-look={state}
            aria-pressed={chosen.includes(state)}
            onClick={() => changeQuery({ state: toggled(chosen, state) })}
          >
            <strong>{number(amount)}</strong>{' '}
            <span class="status">
              <Mark of={state} />
              {state}
            </span>
          </button>
        );
      })}
    </fieldset>
  );
}

function offeredLabels(hosts: HostStatus[]): [key: string, values: string[]][] {
  const values = new Map<string, Set<string>>();
  for (const { labels } of hosts) {
    for (const key in labels) values.set(key, (values.get(key) ?? new Set<string>()).add(labels[key] ?? ''));
  }
  return [...values]
    .filter(([, all]) => all.size <= valuesOffered)
    .map(([key, all]): [string, string[]] => [key, [...all].sort(naturalOrder)])
    .sort(([a], [b]) => naturalOrder(a, b));
}

export function FleetFilters({ hosts, onEnter }: { hosts: HostStatus[]; onEnter: () => void }): VNode {
  const { searchParams } = useAddress();
  const chosen = searchParams.getAll('label');
  const labels = useMemo(() => offeredLabels(hosts), [hosts]);
  const { data } = useQuery([], (client) => client.call('GET /policies'), { on: ofType('revision', 'rollout') });
  const policies = (data?.policies ?? []).map((each): [string, string] => [
    `${each.namespace}/${each.policy}`,
    policyName(each),
  ]);
  const filters = ['search', 'label', 'policy', 'updates', 'state'];
  return (
    <div class="filters">
      <Search label="Search names, labels and reasons" onEnter={onEnter} />
      <select
        aria-label="Label"
        value=""
        onChange={(event) => changeQuery({ label: [...new Set([...chosen, event.currentTarget.value])] })}
      >
        <option value="">{chosen.length > 0 ? 'Add a label' : 'Any label'}</option>
        {labels.map(([key, values]) => (
          <optgroup label={key}>
            {values.map((value) => (
              <option value={`${key}=${value}`}>{`${key}=${value}`}</option>
            ))}
          </optgroup>
        ))}
      </select>
      <Choice label="Policy" param="policy" options={[['', 'Any policy'], ...policies]} />
      <UpdateChoice />
      <Choice
        label="Grouping"
        param="group"
        options={[['', 'Not grouped'], ...labels.map(([key]): [string, string] => [key, `Group by ${key}`])]}
      />
      {chosen.map((label) => (
        <button
          type="button"
          class="chip"
          aria-label={`Remove the filter ${label}`}
          onClick={() => changeQuery({ label: toggled(chosen, label) })}
        >
          {label} ×
        </button>
      ))}
      {filters.some((name) => searchParams.has(name)) && (
        <button
          type="button"
          class="quiet"
          onClick={() => changeQuery(Object.fromEntries(filters.map((name) => [name, undefined])))}
        >
          Clear filters
        </button>
      )}
    </div>
  );
}
