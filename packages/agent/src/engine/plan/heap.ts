/** Gives its items back by rising rank. */
export class Heap<Item extends { rank: number }> {
  readonly #items: Item[] = [];
  /** Most items come in order. Those wait in a plain queue, from `#next` on, and cost no sifting. */
  #inOrder: Item[] = [];
  #next = 0;

  peek(): Item | undefined {
    const queued = this.#inOrder[this.#next];
    return queued && queued.rank <= this.#rankAt(0) ? queued : this.#items[0];
  }

  push(item: Item): void {
    if (item.rank >= (this.#inOrder.at(-1)?.rank ?? item.rank)) this.#inOrder.push(item);
    else this.#siftIn(item);
  }

  pop(): Item | undefined {
    const first = this.peek();
    if (!first || first !== this.#inOrder[this.#next]) return this.#siftOut();
    if (2 * ++this.#next >= this.#inOrder.length) {
      this.#inOrder = this.#inOrder.slice(this.#next);
      this.#next = 0;
    }
    return first;
  }

  #siftIn(item: Item): void {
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

  #siftOut(): Item | undefined {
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
