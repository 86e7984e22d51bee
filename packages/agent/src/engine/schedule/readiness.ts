import type { Graph } from '../plan/graph.ts';
import type { Obstacle, Step, Vertex } from '../plan/step.ts';

interface VertexState {
  /** The step has work ahead or under way. */
  active: boolean;
  /** Edges into it from vertices that are busy: active, or waiting themselves. */
  waiting: number;
  obstacles: Map<Vertex, Obstacle> | undefined;
}

const isBusy = ({ active, waiting }: VertexState): boolean => active || waiting > 0;

/** Knows what each step waits for. A change costs as much as what depends on the step, however large the plan. */
export class Readiness {
  /** By vertex. */
  readonly #states: VertexState[];

  constructor(
    graph: Graph,
    /** Told of a skipped step whose obstacles have changed. */
    private readonly reconsider: (step: Step) => void,
  ) {
    this.#states = graph.vertices.map(() => ({ active: false, waiting: 0, obstacles: undefined }));
  }

  isWaiting(step: Step): boolean {
    return this.#stateOf(step.vertex).waiting > 0;
  }

  /** What it depends on that failed or waits. */
  obstacleOf(vertex: Vertex): Obstacle | undefined {
    return this.#stateOf(vertex).obstacles?.values().next().value;
  }

  activate({ vertex }: Step): void {
    const state = this.#stateOf(vertex);
    const turned = isBusy(state) ? [] : [vertex];
    state.active = true;
    for (const each of turned) {
      for (const { to } of each.next) {
        const next = this.#stateOf(to);
        if (!isBusy(next)) turned.push(to);
        next.waiting++;
      }
    }
  }

  /** The step must be active. Its trouble reaches its dependents once all that it depends on is inactive too. */
  deactivate({ vertex }: Step): void {
    const state = this.#stateOf(vertex);
    state.active = false;
    const turned = isBusy(state) ? [] : [vertex];
    for (const each of turned) {
      const obstacle = each.step ? each.step.trouble?.obstacle : this.obstacleOf(each);
      for (const { to } of each.next) {
        this.#setObstacle(to, each, obstacle);
        const next = this.#stateOf(to);
        next.waiting--;
        if (!isBusy(next)) turned.push(to);
      }
    }
  }

  #setObstacle(vertex: Vertex, source: Vertex, obstacle: Obstacle | undefined): void {
    const state = this.#stateOf(vertex);
    const before = state.obstacles?.get(source);
    if (before?.id === obstacle?.id && before?.status === obstacle?.status) return;
    state.obstacles ??= new Map();
    if (obstacle) state.obstacles.set(source, obstacle);
    else state.obstacles.delete(source);
    if (vertex.step?.trouble?.status === 'skipped') this.reconsider(vertex.step);
  }

  #stateOf(vertex: Vertex): VertexState {
    const state = this.#states[vertex.index];
    if (!state) throw new Error(`${vertex.step?.id} is not in the graph.`);
    return state;
  }
}
