import type { VNode } from 'preact';
import { Panel } from '../components/panel.tsx';
import { RunTable } from '../runs/run-table.tsx';
import { StartRun } from '../runs/start-run.tsx';

export function RunsTab({ host }: { host: string }): VNode {
  return (
    <Panel title="Runs, newest first" aside={<StartRun target={host} />}>
      <RunTable filter={{ host }} empty="No run has included this host." />
    </Panel>
  );
}
