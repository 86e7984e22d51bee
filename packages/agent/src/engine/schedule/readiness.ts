import type { Graph, Vertex } from '../plan/graph.ts';
import type { Obstacle, Step } from '../plan/step.ts';

interface Standing {
  /** The step has work ahead or under way. */
  active: boolean;
  /** Edges into it from vertices that are busy: active, or waiting themselves. */
  waiting: number;
  obstacles: Map<Vertex, Obstacle> | undefined;
}

const isBusy = ({ active, waiting }: Standing): boolean => active || waiting > 0;

/** Knows what each step waits for. A change costs as much as what depends on the step, however large the plan. */
export class Readiness {
  /** By vertex. */
  readonly #standings: Standing[];

  constructor(
    graph: Graph,
    /** Told of a skipped step whose obstacles have changed. */
    private readonly reconsider: (step: Step) => void,
  ) {
    this.#standings = graph.vertices.map(() => ({ active: false, waiting: 0, obstacles: undefined }));
  }

  isWaiting(step: Step): boolean {
    return this.#standingOf(step.vertex).waiting > 0;
  }

  /** What it depends on that failed or waits. */
  obstacleOf(step: Step): Obstacle | undefined {
    return this.#firstObstacle(step.vertex);
  }

  activate(step: Step): void {
    const vertex = step.vertex;
    const standing = this.#standingOf(vertex);
    const turned = isBusy(standing) ? [] : [vertex];
    standing.active = true;
    for (const each of turned) {
      for (const { to } of each.next) {
        const next = this.#standingOf(to);
        if (!isBusy(next)) turned.push(to);
        next.waiting++;
      }
    }
  }

  /** The step must be active. Its trouble reaches its dependents once all that it depends on is at rest too. */
  deactivate(step: Step): void {
    const vertex = step.vertex;
    const standing = this.#standingOf(vertex);
    standing.active = false;
    const turned = isBusy(standing) ? [] : [vertex];
    for (const each of turned) {
      const obstacle = each.step ? each.step.trouble?.obstacle : this.#firstObstacle(each);
      for (const { to } of each.next) {
        this.#setObstacle(to, each, obstacle);
        const next = this.#standingOf(to);
        next.waiting--;
        if (!isBusy(next)) turned.push(to);
      }
    }
  }

  #setObstacle(vertex: Vertex, source: Vertex, obstacle: Obstacle | undefined): void {
    const standing = this.#standingOf(vertex);
    const before = standing.obstacles?.get(source);
    if (before?.id === obstacle?.id && before?.status === obstacle?.status) return;
    standing.obstacles ??= new Map();
    if (obstacle) standing.obstacles.set(source, obstacle);
    else standing.obstacles.delete(source);
    if (vertex.step?.trouble?.status === 'skipped') this.reconsider(vertex.step);
  }

  #firstObstacle(vertex: Vertex): Obstacle | undefined {
    return this.#standingOf(vertex).obstacles?.values().next().value;
  }

  #standingOf(vertex: Vertex): Standing {
    const standing = this.#standings[vertex.index];
    if (!standing) throw new Error(`${vertex.step?.id} is not in the graph.`);
    return standing;
  }
}
