import { groupBy } from '@trueup/shared/group-by';
import { type Step, Vertex } from './step.ts';
import type { StepIndex } from './step-index.ts';

type Relation = 'after' | 'needs' | 'notify' | 'notify-departed';

/** The steps that one reference reaches, behind one hub. */
interface Group {
  hub: Vertex;
  ids: Set<string>;
}

/** Automatic edges stay within a namespace, and reverts have theirs among themselves. */
const scopeOf = ({ lane, revert }: Step): string => (revert ? `${lane.namespace}/reverts` : lane.namespace);

function link(own: Vertex, relation: Relation, other: Vertex, automatic: boolean): void {
  const follows = relation === 'after' || relation === 'needs';
  const edge = follows ? { from: other, to: own, automatic } : { from: own, to: other, automatic };
  edge.from.next.push(edge);
  edge.to.before.push(edge);
}

/** The dependencies between steps. A step is in one graph at a time: a new one takes its vertex over. */
export class Graph {
  readonly vertices: Vertex[] = [];
  readonly #groups = new Map<string, Group>();

  constructor(steps: Step[], live: StepIndex, departedTargets: StepIndex) {
    for (const step of steps) this.#add(step.vertex);
    for (const step of steps) {
      const { namespace } = step.lane;
      for (const name of step.resource.after ?? []) this.#join(step, 'after', name, live.reachedBy(namespace, name));
      for (const name of step.resource.notify ?? []) {
        this.#join(step, 'notify', name, live.reachedBy(namespace, name));
        if (step.revert) this.#join(step, 'notify-departed', name, departedTargets.reachedBy(namespace, name));
      }
    }
    for (const scope of groupBy(steps, scopeOf).values()) this.#addAutomaticEdges(scope);
  }

  #add(vertex: Vertex): Vertex {
    vertex.before = [];
    vertex.next = [];
    vertex.index = this.vertices.push(vertex) - 1;
    return vertex;
  }

  #addAutomaticEdges(steps: Step[]): void {
    const needs = steps.map((step) => step.ask((provider, resource) => provider.needs(resource)) ?? []);
    const sources = new Map<string, Step[]>();
    for (const things of needs) for (const thing of things) if (!sources.has(thing)) sources.set(thing, []);
    steps.forEach((step, at) => {
      for (const thing of step.provides) {
        const found = sources.get(thing);
        // What both needs and provides a thing goes after those that only provide it.
        if (found && !needs[at]?.includes(thing)) found.push(step);
      }
    });
    steps.forEach((step, at) => {
      for (const thing of needs[at] ?? []) {
        const found = sources.get(thing);
        if (found?.length) this.#join(step, 'needs', thing, found);
      }
    });
  }

  #join(step: Step, relation: Relation, name: string, members: Step[]): void {
    const group = members.length > 1 ? this.#group(relation, `${scopeOf(step)} ${name}`, members) : undefined;
    const automatic = relation === 'needs';
    if (group && !group.ids.has(step.id)) link(step.vertex, relation, group.hub, automatic);
    else for (const member of members) if (member.id !== step.id) link(step.vertex, relation, member.vertex, automatic);
  }

  #group(relation: Relation, name: string, members: Step[]): Group {
    const known = this.#groups.get(`${relation} ${name}`);
    if (known) return known;
    const group = { hub: this.#add(new Vertex()), ids: new Set(members.map((member) => member.id)) };
    this.#groups.set(`${relation} ${name}`, group);
    for (const member of members) link(group.hub, relation, member.vertex, false);
    return group;
  }
}
