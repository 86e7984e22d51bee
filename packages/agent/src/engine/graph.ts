import type { Step } from './step.ts';
import { groupBy, type StepIndex } from './step-index.ts';

export interface Edge {
  from: Vertex;
  to: Vertex;
  automatic: boolean;
}

/** A step or, without one, a hub: n steps after m others take n + m edges through it. */
export class Vertex {
  before: Edge[] = [];
  next: Edge[] = [];

  constructor(readonly step?: Step) {}
}

/** A revert also reaches `farewells`: what left with it, and is still there to take its notifications. */
export interface Reach {
  live: StepIndex;
  farewells: StepIndex;
}

/** The dependencies between steps. */
export class Graph {
  readonly vertices: Vertex[];
  readonly #byStep: Map<Step, Vertex>;
  readonly #groups = new Map<string, { hub: Vertex; ids: Set<string> }>();

  constructor(steps: Step[], { live, farewells }: Reach) {
    this.#byStep = new Map(steps.map((step) => [step, new Vertex(step)]));
    this.vertices = [...this.#byStep.values()];
    for (const step of steps) {
      const { namespace } = step.lane;
      for (const name of step.resource.after ?? []) this.#join(step, 'after', name, live.reachedBy(namespace, name));
      for (const name of step.resource.notify ?? []) {
        this.#join(step, 'notify', name, live.reachedBy(namespace, name));
        if (step.revert) this.#join(step, 'farewell', name, farewells.reachedBy(namespace, name));
      }
    }
    for (const namespace of groupBy(live.steps, (step) => [step.lane.namespace]).values()) {
      this.#addAutomaticEdges(namespace);
    }
  }

  vertexOf(step: Step): Vertex {
    const vertex = this.#byStep.get(step);
    if (!vertex) throw new Error(`${step.id} is not in the graph.`);
    return vertex;
  }

  #addAutomaticEdges(steps: Step[]): void {
    const needs = steps.map((step) => step.ask((provider, resource) => provider.needs?.(resource)) ?? []);
    // What both needs and provides a thing goes after those that only provide it.
    const sources = groupBy(steps.entries(), ([at, step]) => step.provides.filter((it) => !needs[at]?.includes(it)));
    const members = new Map<string, Step[]>();
    for (const [at, step] of steps.entries()) {
      for (const thing of needs[at] ?? []) {
        const group = members.get(thing) ?? sources.get(thing)?.map(([, source]) => source);
        if (!group) continue;
        members.set(thing, group);
        this.#join(step, 'needs', thing, group);
      }
    }
  }

  #join(step: Step, relation: 'after' | 'needs' | 'notify' | 'farewell', name: string, members: Step[]): void {
    const link = (own: Vertex, other: Vertex, automatic: boolean): void => {
      const follows = relation === 'after' || relation === 'needs';
      const edge = follows ? { from: other, to: own, automatic } : { from: own, to: other, automatic };
      edge.from.next.push(edge);
      edge.to.before.push(edge);
    };
    const own = this.vertexOf(step);
    const automatic = relation === 'needs';
    if (members.length > 1) {
      const key = `${relation} ${step.lane.namespace} ${name}`;
      let group = this.#groups.get(key);
      if (!group) {
        group = { hub: new Vertex(), ids: new Set(members.map((member) => member.id)) };
        this.#groups.set(key, group);
        this.vertices.push(group.hub);
        for (const member of members) link(group.hub, this.vertexOf(member), false);
      }
      if (!group.ids.has(step.id)) {
        link(own, group.hub, automatic);
        return;
      }
    }
    for (const member of members) if (member.id !== step.id) link(own, this.vertexOf(member), automatic);
  }
}
