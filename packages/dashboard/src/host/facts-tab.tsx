import { isJsonObject, type Json, type JsonObject } from '@trueup/shared/json';
import type { VNode } from 'preact';
import { useParam } from '../address.ts';
import { Search } from '../components/filters.tsx';
import { Panel } from '../components/panel.tsx';
import { Table } from '../components/table.tsx';
import { Value } from '../components/texts.tsx';
import { withVisibleControls } from '../wording.ts';

const deepestPath = 6;

/** Each value under the path by which a template reads it. */
function leavesOf(value: Json, path: string[]): [path: string, value: Json][] {
  if (!isJsonObject(value) || Object.keys(value).length === 0 || path.length > deepestPath)
    return [[path.join('.'), value]];
  return Object.entries(value).flatMap(([key, inner]) => leavesOf(inner, [...path, key]));
}

export function FactsTab({ facts }: { facts: JsonObject }): VNode {
  const search = useParam('search')?.toLowerCase() ?? '';
  const leaves = Object.entries(facts)
    .flatMap(([key, value]) => leavesOf(value, [key]))
    .filter((leaf) => JSON.stringify(leaf).toLowerCase().includes(search));
  return (
    <Panel title="Facts, as the host reports them" aside={<Search label="Search facts" />}>
      <Table
        rows={leaves}
        wide={['Fact', 'Value']}
        empty={search ? 'No fact matches.' : 'It has reported none.'}
        columns={{
          Fact: ([path]) => <code>{withVisibleControls(path)}</code>,
          Value: ([, value]) => <Value of={value} />,
        }}
      />
    </Panel>
  );
}
