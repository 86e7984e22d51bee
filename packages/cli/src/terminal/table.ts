import { dim, render, type Text } from './text.ts';

/** A longer cell runs over its column, so that one long path doesn't push every row apart. */
const widestColumn = 60;

const widthOf = (cell: Text): number => render(cell, false).length;

export function align(rows: Text[][]): Text[] {
  const measured = rows.map((row) => row.map((cell) => ({ cell, width: widthOf(cell) })));
  const widths: number[] = [];
  for (const row of measured) {
    for (const [at, { width }] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, Math.min(width, widestColumn));
  }
  return measured.map((row) => {
    const last = row.findLastIndex(({ width }) => width > 0);
    return row
      .slice(0, last + 1)
      .map(({ cell, width }, at) =>
        at === last ? cell : [cell, ' '.repeat(Math.max((widths[at] ?? 0) - width, 0) + 2)],
      );
  });
}

/** Columns by heading. One that is empty in every row is left out, and so is a table with no rows. */
export function table<Row>(rows: Row[], columns: Record<string, (row: Row) => Text | undefined>): Text[] {
  if (rows.length === 0) return [];
  const filled = Object.entries(columns)
    .map(([heading, cellOf]) => ({ heading, cells: rows.map((row) => cellOf(row) ?? '') }))
    .filter(({ cells }) => cells.some((cell) => widthOf(cell) > 0));
  return align([
    filled.map(({ heading }) => dim(heading)),
    ...rows.map((_row, at) => filled.map(({ cells }) => cells[at] ?? '')),
  ]);
}
