import type { Decommission, RemovableHost, Removal, RemovalChoice } from '@trueup/shared/api/host-lifecycle';
import { removeInParts } from '@trueup/shared/api/remove-in-parts';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { go, linkTo, useAddress } from '../address.ts';
import type { Client } from '../api/client.ts';
import { useIsFleetAdmin } from '../api/session.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { Action } from '../components/action.tsx';
import { Heading } from '../components/heading.tsx';
import { HostLink } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Notice } from '../components/notice.tsx';
import { Empty, Panel } from '../components/panel.tsx';
import { Table } from '../components/table.tsx';
import { Ago } from '../components/time.tsx';
import { count } from '../wording.ts';
import { pairsOf } from './host-selection.ts';

const fields = { host: 'Names', label: 'Labels, as KEY=VALUE', 'offline-for': 'Offline for, such as 7d' };

/** The choice goes into the address only on Enter, since each look is a request that the audit records. */
function ChoiceForm(): VNode {
  const { searchParams, search } = useAddress();
  function submit(form: HTMLFormElement): void {
    const values = [...new FormData(form)].map(([name, value]) => [
      name,
      String(value)
        .split(',')
        .map((word) => word.trim()),
    ]);
    go(linkTo(['removal'], Object.fromEntries(values)));
  }
  return (
    <form
      key={search}
      class="filters"
      onSubmit={(event) => {
        event.preventDefault();
        submit(event.currentTarget);
      }}
    >
      {Object.entries(fields).map(([name, label]) => (
        <input
          name={name}
          aria-label={label}
          placeholder={label}
          spellcheck={false}
          defaultValue={searchParams.getAll(name).join(', ')}
        />
      ))}
      <button type="submit">List the hosts</button>
    </form>
  );
}

function Outcome({ removal: { removed, skipped, unable } }: { removal: Removal }): VNode {
  return (
    <Notice status={skipped.length + unable.length > 0 ? 'pending' : 'converged'}>
      <p>Removed {count(removed.length, 'host')}.</p>
      {skipped.map(({ name, reason }) => (
        <p>
          {name} was left alone. {reason}
        </p>
      ))}
      {unable.length > 0 && <p>Unable to decommission, and still enforcing: {unable.join(', ')}.</p>}
    </Notice>
  );
}

function Candidates({ choice, onRemoved }: { choice: RemovalChoice; onRemoved(removal: Removal): void }): VNode {
  const answer = useQuery([choice], (client) => client.call('POST /removals/preview', { body: choice }));
  const action = (shown: RemovableHost[], decommission: boolean) => ({
    dangerous: true,
    async run(client: Client) {
      const terms = { decommission, offlineFor: choice.offlineFor };
      onRemoved(await removeInParts(shown, (hosts) => client.call('POST /removals', { body: { hosts, ...terms } })));
    },
    onDone: () => go(linkTo(['removal'])),
  });
  const actions = (hosts: RemovableHost[]): VNode => (
    <>
      <Action label="Remove" question={`Remove ${count(hosts.length, 'host')}?`} {...action(hosts, false)}>
        <p>Their keys are revoked, and their store values deleted. Each agent goes on enforcing what it has.</p>
      </Action>
      <Action label="Decommission" question={`Decommission ${count(hosts.length, 'host')}?`} {...action(hosts, true)}>
        <p>They are removed, and each agent stops and wipes its key, journal and secrets. What it manages stays.</p>
      </Action>
    </>
  );
  return (
    <Loaded answer={answer}>
      {({ hosts }) => (
        <Panel title="Hosts to remove" aside={hosts.length > 0 && actions(hosts)}>
          <Table
            rows={hosts}
            columns={{
              Host: ({ name }) => <HostLink name={name} />,
              Connected: ({ connected, since }) => (connected ? 'yes' : since ? <Ago at={since} /> : 'never'),
              Agent: (host) => `${host.agentVersion}${host.canDecommission ? '' : ', unable to decommission'}`,
              Labels: (host) => pairsOf(host).join(' '),
            }}
            wide={['Labels']}
            empty="No host matches."
          />
        </Panel>
      )}
    </Loaded>
  );
}

const statusTexts: Record<Decommission['status'], string> = {
  confirmed: 'confirmed',
  waiting: 'waiting for its agent',
  unable: 'unable: its agent is too old',
};

function Decommissions(): VNode {
  const answer = useQuery(
    [],
    async (client) => (await client.list('GET /decommissions', {}, (page) => page.decommissions)).items,
    {
      on: ofType('host.removed', 'host.decommissioned'),
    },
  );
  const isConfirmed = ({ status }: Decommission): number => Number(status === 'confirmed');
  return (
    <Panel title="Decommissioned">
      <Loaded answer={answer}>
        {(orders) => (
          <Table
            rows={orders.toSorted((a, b) => isConfirmed(a) - isConfirmed(b))}
            columns={{
              Host: ({ host }) => host,
              Status: ({ status }) => statusTexts[status],
              Ordered: ({ orderedAt }) => <Ago at={orderedAt} />,
              By: ({ by }) => by,
            }}
            wide={['Status']}
            empty="No host has been decommissioned."
          />
        )}
      </Loaded>
    </Panel>
  );
}

export function RemovalView(): VNode {
  const { searchParams } = useAddress();
  const mayRemove = useIsFleetAdmin();
  const [removal, setRemoval] = useState<Removal>();
  const given = (name: string): string[] | undefined =>
    searchParams.has(name) ? searchParams.getAll(name) : undefined;
  const choice = { hosts: given('host'), label: given('label'), offlineFor: given('offline-for')?.[0] };
  const hasChoice = Object.values(choice).some(Boolean);
  return (
    <>
      <Heading title="Remove hosts" />
      {mayRemove ? <ChoiceForm /> : <Empty>Removing hosts takes an admin of the whole fleet.</Empty>}
      {mayRemove && hasChoice && <Candidates choice={choice} onRemoved={setRemoval} />}
      {removal && !hasChoice && <Outcome removal={removal} />}
      <Decommissions />
    </>
  );
}
