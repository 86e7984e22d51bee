// Lists of items by key. Groups come in the order of their first items. Node 20 lacks `Map.groupBy`.

export function groupBy<Item, Key>(
  items: Iterable<Item>,
  keyOf: (item: Item, index: number) => Key,
): Map<Key, [Item, ...Item[]]> {
  const groups = new Map<Key, [Item, ...Item[]]>();
  let index = 0;
  for (const item of items) append(groups, keyOf(item, index++), item);
  return groups;
}

/** Like `groupBy`, for items that have any number of keys. An item that names a key twice is listed once. */
export function groupByEach<Item, Key>(items: Iterable<Item>, keysOf: (item: Item) => Iterable<Key>): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) for (const key of keysOf(item)) appendOnce(groups, key, item);
  return groups;
}

/** Adds the item at the end of its group. */
export function append<Key, Item>(groups: Map<Key, Item[]>, key: Key, item: Item): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}

/** Like `append`, unless the item is the last of its group already. */
export function appendOnce<Key, Item>(groups: Map<Key, Item[]>, key: Key, item: Item): void {
  if (groups.get(key)?.at(-1) !== item) append(groups, key, item);
}
