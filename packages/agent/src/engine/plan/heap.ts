/** Gives its items back by rising rank. */
export class Heap<Item extends { rank: number }> {
  readonly #items: Item[] = [];

  peek(): Item | undefined {
    return this.#items[0];
  }

  push(item: Item): void {
    let at = this.#items.length;
    while (at > 0) {
      const above = (at - 1) >> 1;
      const parent = this.#items[above];
      if (!parent || parent.rank <= item.rank) break;
      this.#items[at] = parent;
      at = above;
    }
    this.#items[at] = item;
  }

  pop(): Item | undefined {
    const first = this.#items[0];
    const item = this.#items.pop();
    if (!item || this.#items.length === 0) return first;
    let at = 0;
    for (;;) {
      const left = 2 * at + 1;
      const below = this.#rankAt(left + 1) < this.#rankAt(left) ? left + 1 : left;
      const child = this.#items[below];
      if (!child || child.rank >= item.rank) break;
      this.#items[at] = child;
      at = below;
    }
    this.#items[at] = item;
    return first;
  }

  #rankAt(index: number): number {
    return this.#items[index]?.rank ?? Number.POSITIVE_INFINITY;
  }
}
