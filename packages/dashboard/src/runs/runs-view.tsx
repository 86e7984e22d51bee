import type { VNode } from 'preact';
import { linkTo, useParam } from '../address.ts';
import { useSession } from '../api/session.ts';
import { Choice, Search } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { Tabs } from '../components/links.tsx';
import { RunTable } from './run-table.tsx';
import { StartRun } from './start-run.tsx';

const states = ['running', 'succeeded', 'failed', 'cancelled'] as const;

export function RunTabs(): VNode {
  const namespace = useParam('namespace');
  return <Tabs of={{ Runs: linkTo(['runs'], { namespace }), Tasks: linkTo(['tasks'], { namespace }) }} />;
}

export function RunsView(): VNode {
  const { namespaces, role } = useSession().caller;
  const state = useParam('state');
  const filter = {
    ...{ namespace: useParam('in'), task: useParam('task'), host: useParam('host') },
    state: states.find((each) => each === state),
  };
  const choices = (any: string, values: readonly string[]): [string, string][] => [
    ['', any],
    ...values.map((value): [string, string] => [value, value]),
  ];
  const isFiltered = Object.values(filter).some(Boolean);
  return (
    <>
      <Heading title="Runs" note="Commands and tasks that ran once, newest first">
        <StartRun />
      </Heading>
      <RunTabs />
      <div class="filters">
        <Search label="A host's whole name" param="host" />
        <Search label="A task's whole name" param="task" />
        <Choice label="State" param="state" options={choices('Any state', states)} />
        {namespaces.length > 1 && (
          <Choice label="Namespace" param="in" options={choices('Any namespace', namespaces)} />
        )}
      </div>
      <div class="panel">
        <RunTable
          filter={filter}
          empty={
            isFiltered ? (
              'No run matches.'
            ) : (
              <>
                Nothing has been run yet.
                {(role === 'admin' || role === 'operator') && (
                  <>
                    {' '}
                    Try <code>trueup run all -- uptime</code>.
                  </>
                )}
              </>
            )
          }
        />
      </div>
    </>
  );
}
