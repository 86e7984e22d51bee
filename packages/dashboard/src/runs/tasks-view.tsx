import { needOf, valuesOf } from '@trueup/shared/api/run-wording';
import type { TaskEntry } from '@trueup/shared/api/tasks';
import type { VNode } from 'preact';
import { linkTo } from '../address.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { NamespaceChoice, useNamespace } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Empty, Panel, Properties } from '../components/panel.tsx';
import { Message } from '../components/texts.tsx';
import { Ago, ExactTime } from '../components/time.tsx';
import { withVisibleControls } from '../wording.ts';
import { StepList } from './run-preview.tsx';
import { RunTabs } from './runs-view.tsx';
import { StartRun } from './start-run.tsx';

/** A schedule's next time moves on without an event. */
const refreshMs = 30_000;

function Task({ task, namespace }: { task: TaskEntry; namespace: string }): VNode {
  const { name, description, params, steps, drain, schedule } = task;
  const aside = (
    <>
      <a href={linkTo(['runs'], { task: name, in: namespace })}>Its runs</a>
      <StartRun task={task} namespace={namespace} target={schedule?.target} />
    </>
  );
  const paramLines = params.map((param) => (
    <div>
      <code>{param.name}</code> <span class="muted">{withVisibleControls(`${valuesOf(param)}, ${needOf(param)}`)}</span>{' '}
      {withVisibleControls(param.description ?? '')}
    </div>
  ));
  return (
    <Panel title={name} aside={aside}>
      <div class="stack padded">
        <Message text={description} />
        <Properties
          of={{
            Steps: <StepList of={steps} />,
            Parameters: params.length > 0 && paramLines,
            Draining: drain && 'Each host is drained first.',
            Schedule: schedule && (
              <>
                <code>{schedule.cron}</code> ({schedule.timezone}) on {withVisibleControls(schedule.target)}
              </>
            ),
            Next: schedule?.next && (
              <>
                <ExactTime at={schedule.next} /> (<Ago at={schedule.next} />)
              </>
            ),
          }}
        />
      </div>
    </Panel>
  );
}

export function TasksView(): VNode {
  const params = { namespace: useNamespace() };
  const answer = useQuery([params], (client) => client.call('GET /namespaces/:namespace/tasks', { params }), {
    on: ofType('revision', 'rollout', 'run'),
    everyMs: () => refreshMs,
  });
  return (
    <>
      <Heading title="Tasks" note="Runs that were reviewed with the site">
        <NamespaceChoice />
      </Heading>
      <RunTabs />
      <Loaded answer={answer}>
        {({ tasks }) =>
          tasks.length > 0 ? (
            tasks.map((task) => <Task key={task.name} task={task} namespace={params.namespace} />)
          ) : (
            <div class="panel">
              <Empty>
                There are no tasks. A site lists them under <code>tasks:</code>.
              </Empty>
            </div>
          )
        }
      </Loaded>
    </>
  );
}
