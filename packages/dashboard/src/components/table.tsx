import type { ComponentChildren, VNode } from 'preact';
import { Empty } from './panel.tsx';
import { useShowMore } from './show-more.tsx';

interface Props<Row> {
  rows: Row[];
  columns: Record<string, (row: Row) => ComponentChildren>;
  /** The columns that take the spare width, and wrap. The others keep to one line. */
  wide: string[];
  empty: ComponentChildren;
  first?: number;
}

/** On a narrow screen each row becomes a block, in which every value has its column's name before it. */
export function Table<Row>({ rows, columns, wide, empty, first = 100 }: Props<Row>): VNode {
  const [shown, more] = useShowMore(rows, first);
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  const classOf = (name: string): string | undefined => (wide.includes(name) ? 'wide' : undefined);
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {Object.keys(columns).map((name) => (
              <th class={classOf(name)}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((row) => (
            <tr>
              {Object.entries(columns).map(([name, cellOf]) => (
                <td class={classOf(name)} data-name={name}>
                  <div>{cellOf(row)}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {more}
    </div>
  );
}
