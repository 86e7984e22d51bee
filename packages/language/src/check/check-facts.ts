import { entryOf, factsShape, hostShape, itemOf, type Shape } from '@trueup/shared/facts/shape';
import { fieldIn } from '@trueup/shared/resources/resource-type';
import { contentPath } from '../schema/references.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Condition, ResourceDeclaration, Site, Templated, Vars } from '../site/site.ts';
import type { Inspection } from '../templates/inspect.ts';
import { type Findings, placeIn, type Source, type TemplateInspector } from './template-findings.ts';
import { type Names, type TemplateShapes, templateShapes } from './template-shapes.ts';

/** From the innermost names to the outermost. */
type Scope = Names[];

const onHosts: Scope = [new Map(Object.entries({ facts: factsShape, host: hostShape }))];

/** Most templates read only data, and need not be followed. */
function mayReachFacts({ text, inspection }: Source, scope: Scope): boolean {
  return text.includes('fleet') || inspection.reads.some(({ name }) => scope.some((names) => names.get(name)));
}

class FactChecker {
  /** A template that many resources share is followed once for each meaning of its names. */
  private readonly followed = new Map<Inspection, Map<string, TemplateShapes>>();

  constructor(
    private readonly site: Site,
    private readonly inspector: TemplateInspector,
    private readonly problems: ProblemList,
  ) {}

  check(unreached: string[]): void {
    const { policies, modules, tasks, outputs } = this.site;
    for (const { vars, when, requires, resources } of policies.values()) {
      const scope = this.enter(onHosts, vars, [...when, ...requires]);
      for (const resource of resources) this.resource(resource, scope);
    }
    for (const { vars, resources } of [...modules.values(), ...tasks.values()]) {
      const scope = this.enter(onHosts, vars, []);
      for (const resource of resources) this.resource(resource, scope);
    }
    for (const { value } of outputs.values()) this.value(value, []);
    for (const name of unreached) this.report(this.inspector.file(name), onHosts);
  }

  private enter(outer: Scope, vars: Vars, conditions: Condition[]): Scope {
    const own = new Map<string, Shape | undefined>();
    const scope = [own, ...outer];
    for (const [name, value] of vars) own.set(name, this.value(value, scope));
    for (const { source, place } of conditions) this.report(this.inspector.inline(source, 'expression', place), scope);
    return scope;
  }

  private resource(resource: ResourceDeclaration, outer: Scope): void {
    const { forEach, vars, when, fields, name, after, notify, tag, type } = resource;
    const all = this.value(forEach, outer);
    const item = all?.schema.type === 'object' ? entryOf(all, 'value') : itemOf(all);
    const scope = this.enter(forEach ? [new Map([['item', item]]), ...outer] : outer, vars, when);
    for (const value of [name, after, notify, tag, ...Object.values(fields)]) this.value(value, scope);
    const template = fieldIn(fields, this.site.types.get(type)?.text?.templateField);
    if (template?.kind !== 'literal') return;
    const path = contentPath('templates', String(template.value));
    if (this.site.templates.has(path)) this.report(this.inspector.file(path), scope);
  }

  private value(templated: Templated | undefined, scope: Scope): Shape | undefined {
    if (templated?.kind === 'list') for (const item of templated.items) this.value(item, scope);
    if (templated?.kind === 'map') for (const [, item] of templated.entries) this.value(item, scope);
    if (templated?.kind !== 'template') return undefined;
    return this.report(this.inspector.inline(templated.source, 'template', templated.place), scope);
  }

  /** Gives the shape of the template's value. */
  private report({ sources }: Findings, scope: Scope): Shape | undefined {
    if (!sources.some((source) => mayReachFacts(source, scope))) return undefined;
    const binders = new Map<string, number>();
    for (const name of sources.flatMap(({ inspection }) => inspection.binds)) {
      binders.set(name, (binders.get(name) ?? 0) + 1);
    }
    const results = sources.map((source) => {
      const { reads, binds } = source.inspection;
      const own = new Set(binds);
      const given = new Map<string, Shape | undefined>();
      for (const name of [...binds, ...reads.map((read) => read.name)]) {
        const names = scope.find((each) => each.has(name));
        // Templates that include each other share their names, so another one may have given this one a new meaning.
        if ((binders.get(name) ?? 0) > (own.has(name) ? 1 : 0)) given.set(name, undefined);
        else if (names) given.set(name, names.get(name));
      }
      const { warnings, result } = this.follow(source.inspection, given);
      for (const { line, message } of warnings) this.problems.warn(placeIn(source, line), message);
      return result;
    });
    return results[0];
  }

  private follow(inspection: Inspection, given: Names): TemplateShapes {
    const byMeaning = this.followed.get(inspection) ?? new Map<string, TemplateShapes>();
    const meaning = JSON.stringify([...given].map(([name, shape]) => [name, shape?.name, shape?.schema.items?.title]));
    const found = byMeaning.get(meaning) ?? templateShapes(inspection.template, given);
    this.followed.set(inspection, byMeaning.set(meaning, found));
    return found;
  }
}

/**
 * Finds facts that no host has, and comparisons of a fact or a label that can't mean what they say. All are warnings:
 * the site still works where a default stands in for the fact, or no host gets that far. `unreached` are the template
 * files that only a rendered name can lead to.
 */
export function checkFacts(site: Site, inspector: TemplateInspector, unreached: string[], problems: ProblemList): void {
  new FactChecker(site, inspector, problems).check(unreached);
}
