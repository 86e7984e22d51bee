import { messageOf } from '@trueup/shared/errors';
import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useErrorBoundary, useLayoutEffect, useRef } from 'preact/hooks';
import { AuditView } from '../activity/audit-view.tsx';
import { BlockedView } from '../activity/blocked-view.tsx';
import { DriftView } from '../activity/drift-view.tsx';
import { EventsView } from '../activity/events-view.tsx';
import { redirect, useAddress } from '../address.ts';
import { useSession } from '../api/session.ts';
import { HistoryView } from '../changes/history-view.tsx';
import { OutputsView } from '../changes/outputs-view.tsx';
import { PlanView } from '../changes/plan-view.tsx';
import { RevisionView } from '../changes/revision-view.tsx';
import { RolloutView } from '../changes/rollout-view.tsx';
import { Heading } from '../components/heading.tsx';
import { Notice } from '../components/notice.tsx';
import { FleetView } from '../fleet/fleet-view.tsx';
import { RemovalView } from '../fleet/removal-view.tsx';
import { HostView } from '../host/host-view.tsx';
import { RenameView } from '../host/rename.tsx';
import { ReferenceView } from '../reference/reference-view.tsx';
import { RunView } from '../runs/run-view.tsx';
import { RunsView } from '../runs/runs-view.tsx';
import { TasksView } from '../runs/tasks-view.tsx';

/** The first group of a pattern is the view's subject, and the second its tab. */
type Views = [RegExp, (subject: string, tab: string) => VNode][];

const runViews: Views = [
  [/^\/runs$/, () => <RunsView />],
  [/^\/runs\/([\w-]+)$/, (id) => <RunView id={id} />],
  [/^\/tasks$/, () => <TasksView />],
];

const views: Views = [
  [/^$/, () => <FleetView />],
  [
    /^\/hosts\/([^/]+)(?:\/(operations|runs|values|facts|updates))?$/,
    (name, tab) => <HostView name={name} tab={tab} />,
  ],
  [/^\/hosts\/([^/]+)\/rename$/, (name) => <RenameView host={name} />],
  [/^\/removal$/, () => <RemovalView />],
  [/^\/drift$/, () => <DriftView />],
  [/^\/blocked$/, () => <BlockedView />],
  [/^\/revisions$/, () => <HistoryView />],
  [/^\/revisions\/(\d+)$/, (revision) => <RevisionView revision={Number(revision)} />],
  [/^\/rollouts\/(\d+)(?:\/(plan|site))?$/, (id, tab) => <RolloutView id={Number(id)} tab={tab} />],
  [/^\/plans\/([^/]+)$/, (id) => <PlanView id={id} />],
  ...runViews,
  [/^\/outputs$/, () => <OutputsView />],
  [/^\/events$/, () => <EventsView />],
  [/^\/audit$/, () => <AuditView />],
  [/^\/reference$/, () => <ReferenceView />],
];

/** A runner's first page, since it may not see the fleet. */
function ToTasks(): null {
  useEffect(() => redirect('/tasks'), []);
  return null;
}

function View({ path }: { path: string }): VNode {
  const isRunner = useSession().caller.role === 'runner';
  for (const [pattern, draw] of isRunner ? runViews : views) {
    const match = pattern.exec(path.replace(/\/$/, ''));
    if (match) return draw(decodeURIComponent(match[1] ?? ''), match[2] ?? '');
  }
  if (isRunner) return <ToTasks />;
  return (
    <>
      <Heading title="No such view" />
      <p>
        Nothing is at this address. Go to <a href="/">the fleet</a>.
      </p>
    </>
  );
}

/** Shows an error in place of a view that throws, so that the navigation still works. */
function ErrorBoundary({ children }: { children: ComponentChildren }): ComponentChildren {
  const [error] = useErrorBoundary(reportError);
  return error ? <Notice status="failed">This view could not be drawn: {messageOf(error)}</Notice> : children;
}

export function CurrentView(): VNode {
  const { pathname, searchParams } = useAddress();
  const subject = pathname.split('/').slice(0, 3).join('/');
  const place = `${subject} ${searchParams.get('cursor')}`;
  const main = useRef<HTMLElement>(null);
  const shown = useRef(place);
  // A new view starts at the top, as a newly loaded page would. A tab or a filter leaves the focus where it is.
  useLayoutEffect(() => {
    if (shown.current === place) return;
    shown.current = place;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [place]);
  return (
    <main ref={main} tabIndex={-1}>
      <ErrorBoundary key={subject}>
        <View path={pathname} />
      </ErrorBoundary>
    </main>
  );
}
