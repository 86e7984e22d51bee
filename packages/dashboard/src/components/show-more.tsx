import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { number } from '../wording.ts';

const largestStep = 500;

/** The first items of a list that may be long, and a button that shows more. */
export function useShowMore<Item>(items: Item[], first: number): [shown: Item[], more: VNode | undefined] {
  const [most, setMost] = useState(first);
  // One extra item is simply shown, because the button would take as much room.
  if (items.length <= most + 1) return [items, undefined];
  return [
    items.slice(0, most),
    <button type="button" class="more" onClick={() => setMost(most + Math.min(largestStep, most * 4))}>
      {number(items.length - most)} more…
    </button>,
  ];
}

interface RowsProps<Item> {
  of: Item[];
  first?: number;
  /** What stands in for an empty list. */
  empty?: ComponentChildren;
  /** With a key, a row keeps its focus and its expanded parts when other rows come and go. */
  keyOf?: (item: Item) => string;
  children: (item: Item) => ComponentChildren;
}

export function Rows<Item>({ of, first = 25, empty, keyOf, children }: RowsProps<Item>): VNode {
  const [shown, more] = useShowMore(of, first);
  if (of.length === 0) return <p class="empty">{empty}</p>;
  return (
    <>
      <ul class="rows">
        {shown.map((item) => (
          <li key={keyOf?.(item)}>{children(item)}</li>
        ))}
      </ul>
      {more}
    </>
  );
}
