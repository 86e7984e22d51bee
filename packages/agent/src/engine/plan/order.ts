import type { Graph } from './graph.ts';
import { Heap } from './heap.ts';
import type { Edge, Lane, Step, Vertex } from './step.ts';

/** One policy while its steps are being placed. */
interface Queue {
  written: Step[];
  /** Every step before this index is placed. */
  cursor: number;
  /** Unplaced steps whose dependencies are placed, by written order. */
  ready: Heap<Step>;
}

/**
 * A topological sort that keeps written order wherever the edges allow it. A policy whose next step waits for another
 * policy just waits; only a policy that waits for one of its own later steps lets those pass.
 */
class Sorter {
  readonly order: Step[] = [];
  readonly #queues = new Map<Lane, Queue>();
  /** By vertex, until it is placed: how many edges it still waits for, and up to which index they are known to be met. */
  readonly #unplaced: ({ waiting: number; cursor: number } | undefined)[];
  #left: number;
  readonly #dropped = new Set<Edge>();
  /** Policies whose next step may have become ready. */
  readonly #awake = new Set<Queue>();

  constructor(graph: Graph, steps: Step[]) {
    let written = 0;
    for (const step of steps) {
      step.rank = written++;
      step.cycle = undefined;
      const queue = this.#queues.get(step.lane) ?? { written: [], cursor: 0, ready: new Heap() };
      this.#queues.set(step.lane, queue);
      queue.written.push(step);
    }
    this.#unplaced = graph.vertices.map((vertex) => ({ waiting: vertex.before.length, cursor: 0 }));
    this.#left = graph.vertices.length;
    for (const vertex of graph.vertices) if (vertex.before.length === 0) this.#release(vertex);
  }

  sort(): void {
    while (this.#left > 0) {
      for (const queue of this.#awake) {
        while (queue.ready.peek() && queue.ready.peek() === this.#head(queue)) this.#placeFirstReady(queue);
        this.#awake.delete(queue);
      }
      if (this.#left > 0) this.#breakDeadlock();
    }
    for (const vertex of new Set([...this.#dropped].flatMap(({ from, to }) => [from, to]))) {
      vertex.before = vertex.before.filter((edge) => !this.#dropped.has(edge));
      vertex.next = vertex.next.filter((edge) => !this.#dropped.has(edge));
    }
  }

  #head(queue: Queue): Step | undefined {
    for (; ; queue.cursor++) {
      const step = queue.written[queue.cursor];
      if (!step || this.#unplaced[step.vertex.index]) return step;
    }
  }

  #release(vertex: Vertex): void {
    const queue = vertex.step && this.#queues.get(vertex.step.lane);
    if (vertex.step && queue) {
      queue.ready.push(vertex.step);
      this.#awake.add(queue);
    } else this.#place(vertex);
  }

  #placeFirstReady(queue: Queue): void {
    const step = queue.ready.pop();
    if (!step) return;
    this.order.push(step);
    this.#place(step.vertex);
  }

  #place(vertex: Vertex): void {
    this.#unplaced[vertex.index] = undefined;
    this.#left--;
    for (const edge of vertex.next) if (!this.#dropped.has(edge)) this.#meet(edge);
  }

  #meet({ to }: Edge): void {
    const state = this.#unplaced[to.index];
    if (state && --state.waiting === 0) this.#release(to);
  }

  #unmetEdge(vertex: Vertex): Edge | undefined {
    const state = this.#unplaced[vertex.index];
    for (; state; state.cursor++) {
      const edge = vertex.before[state.cursor];
      if (!edge || (this.#unplaced[edge.from.index] && !this.#dropped.has(edge))) return edge;
    }
    return undefined;
  }

  /** No policy's next step is ready. Follows what they wait for until a policy comes up twice, and places a later step of that one. */
  #breakDeadlock(): void {
    const seen = new Set<Queue>();
    let queue = [...this.#queues.values()].find((each) => this.#head(each));
    while (queue) {
      const head = this.#head(queue);
      const awaited = head && this.#readyStepBehind(head.vertex);
      queue = awaited && this.#queues.get(awaited.lane);
      if (queue && seen.has(queue)) {
        this.#placeFirstReady(queue);
        return;
      }
      if (queue) seen.add(queue);
    }
  }

  /** Walks back along unmet edges. If that goes round in a cycle, it breaks the cycle and gives nothing. */
  #readyStepBehind(start: Vertex): Step | undefined {
    const path: Edge[] = [];
    const visited = new Map<Vertex, number>();
    let vertex = start;
    for (let edge = this.#unmetEdge(vertex); edge; edge = this.#unmetEdge(vertex)) {
      visited.set(vertex, path.length);
      path.push(edge);
      vertex = edge.from;
      const since = visited.get(vertex);
      if (since === undefined) continue;
      this.#breakCycle(path.slice(since), edge);
      return undefined;
    }
    return vertex.step;
  }

  /** Drops an automatic edge if the cycle has one. Compiling refuses other cycles, but policies of different revisions can form one. */
  #breakCycle(cycle: Edge[], closing: Edge): void {
    const automatic = cycle.find((edge) => edge.automatic);
    if (!automatic) {
      const steps = cycle.flatMap(({ to }) => to.step ?? []);
      const text = [...steps, ...steps.slice(0, 1)].map((step) => step.id).join(' after ');
      for (const step of steps) step.cycle = text;
    }
    this.#dropped.add(automatic ?? closing);
    this.#meet(automatic ?? closing);
  }
}

/** Ranks the steps, given in written order, and takes the cycles out of their graph. */
export function rankSteps(graph: Graph, steps: Step[]): Step[] {
  const sorter = new Sorter(graph, steps);
  sorter.sort();
  let rank = 0;
  for (const step of sorter.order) step.rank = rank++;
  return sorter.order;
}
