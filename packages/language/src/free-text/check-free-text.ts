// A token that is limited to named tasks must not be able to run other commands, and all that it controls of a task is
// its parameters. A parameter is free text unless its type, its `choices` or its `pattern` limits it. This file follows
// free text through vars, `for_each` and modules to each field of each step, and refuses it in any field that the
// step's type doesn't list in `freeText`. `trace-template.ts` follows it through a template, and `judge-command.ts`
// through a command. None of it needs a host or a value, so a task that could be misused is never applied.
import { limits } from '@trueup/shared/limits';
import { type FreeTextUse, fieldIn, type ResourceType } from '@trueup/shared/resources/resource-type';
import { contentPath } from '../schema/references.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Parameter, ResourceDeclaration, Site, Task, Vars } from '../site/site.ts';
import type { Place } from '../site/site-files.ts';
import { printable, quote } from '../site/wording.ts';
import { commandFault, environmentFault, freeVariablesOf } from './judge-command.ts';
import { isExecutedPlace } from './programs.ts';
import { type Names, TemplateTracer } from './trace-template.ts';
import { either, freeText, madeFrom, mapOf, marks, spellingsOf, type Traced, trusted, written } from './traced-text.ts';

function isLimited({ type, choices, pattern }: Parameter): boolean {
  return choices !== undefined || pattern !== undefined || ['integer', 'number', 'boolean'].includes(type);
}

/** What `item` may be. Written items are followed one by one, so that only those with free text are refused. */
function itemsOf(all: Traced): Traced[] {
  if (all.kind === 'list') return all.items;
  if (all.kind === 'text') return [madeFrom(all)];
  return [...all.entries].map(([key, value]) => mapOf(Object.entries({ key: written(key), value })));
}

class FreeTextChecker {
  private readonly tracer: TemplateTracer;
  /** The paths that steps write free text to, each with its parameter. */
  private readonly files = new Map<string, string>();
  private readonly refusals: [Place, string][] = [];
  private visits = 0;

  constructor(
    private readonly task: Task,
    private readonly site: Site,
    private readonly problems: ProblemList,
  ) {
    this.tracer = new TemplateTracer(site.templates, (place, from, of) =>
      this.refuse(place, from, `the name of a ${of}`, `It could read any ${of}.`),
    );
  }

  check(): void {
    const { params, vars, resources, place, name } = this.task;
    const given = mapOf([...params].map(([key, each]) => [key, isLimited(each) ? trusted : freeText(key)]));
    if (given.from === undefined) return;
    // A file is still there in the next run, so the steps before the one that writes it are judged with it too.
    for (let known = -1; known < this.files.size; ) {
      known = this.files.size;
      this.refusals.length = 0;
      const names = this.withVars(new Map([['params', given]]), vars);
      for (const step of resources) this.declaration(step, names, 0);
    }
    for (const refusal of this.refusals) this.problems.error(...refusal);
    if (this.visits <= limits.policyResources) return;
    const fix = 'Give each "choices" or a "pattern".';
    this.problems.error(place, `The task ${quote(name)} has too many steps to follow its parameters through. ${fix}`);
  }

  private refuse(place: Place, from: string, where: string, why: string): void {
    const { type } = this.task.params.get(from) ?? {};
    const limit = type === 'map' ? 'Split it into parameters with' : 'Give it';
    const subject = `The parameter ${quote(from)} of the task ${quote(this.task.name)} takes any text, and reaches ${where}.`;
    this.refusals.push([place, `${subject} ${why} ${limit} "choices" or a "pattern" to allow this.`]);
  }

  private withVars(outer: Names, vars: Vars): Names {
    const names = new Map(outer);
    for (const [name, value] of vars) names.set(name, this.tracer.value(value, names));
    return names;
  }

  private declaration(declaration: ResourceDeclaration, outer: Names, depth: number): void {
    const { forEach, vars, when, use } = declaration;
    for (const item of forEach ? itemsOf(this.tracer.value(forEach, outer)) : [undefined]) {
      // Rendering refuses modules that nest any deeper.
      if (++this.visits > limits.policyResources || depth > limits.moduleNesting) return;
      const names = this.withVars(item ? new Map([...outer, ['item', item]]) : outer, vars);
      for (const { source, place } of when) this.tracer.condition(source, names, place);
      for (const edges of [declaration.after, declaration.notify, declaration.tag])
        if (edges) this.tracer.value(edges, names);
      if (use === undefined) this.resource(declaration, names);
      else this.instance(declaration, names, depth);
    }
  }

  private instance({ use = '', name, fields }: ResourceDeclaration, outer: Names, depth: number): void {
    const module = this.site.modules.get(use);
    if (!module) return;
    this.tracer.value(name, outer);
    const params = [...module.params].map(([key, parameter]): [string, Traced] => {
      const field = Object.hasOwn(fields, key) ? fields[key] : undefined;
      const value = field ? this.tracer.value(field, outer) : written(parameter.default ?? null);
      // The module checks its own parameters when they are rendered. But a list or a map with a part that waits for the
      // store isn't checked, and only a `pattern` then keeps its other parts back.
      const isChecked = value.kind === 'text' ? isLimited(parameter) : parameter.pattern !== undefined;
      return [key, value.from !== undefined && isChecked ? trusted : value];
    });
    const names = this.withVars(new Map([['params', mapOf(params)]]), module.vars);
    for (const member of module.resources) this.declaration(member, names, depth + 1);
  }

  private resource(declaration: ResourceDeclaration, names: Names): void {
    const { name, fields, place } = declaration;
    const all = Object.entries({ name, ...fields });
    const values = new Map(all.map(([key, templated]) => [key, this.tracer.value(templated, names)]));
    const type = this.site.types.get(declaration.type);
    // A site's own provider gets its fields as JSON, and what it does with them can't be seen.
    if (!type || type.kind === 'custom') return;
    const template = fieldIn(fields, type.text?.templateField);
    if (type.text && template) {
      const paths =
        template.kind === 'literal'
          ? [contentPath('templates', String(template.value))]
          : [...this.site.templates.keys()];
      values.set(
        type.text.field,
        either(this.tracer.file(paths, names, template.place), values.get(type.text.field) ?? trusted),
      );
    }
    const subject = printable(`${type.type}:${name.kind === 'literal' ? name.value : '…'}`);
    for (const key of values.keys()) {
      const fault = this.faultIn(type, key, values);
      const at = all.find(([each]) => each === key)?.[1].place ?? template?.place ?? place;
      if (fault) this.refuse(at, fault.from, `${quote(key)} of ${subject}`, fault.why);
    }
  }

  private faultIn(
    type: ResourceType,
    key: string,
    values: Map<string, Traced>,
  ): { from: string; why: string } | undefined {
    const useOf = (field: string): FreeTextUse | undefined => type.freeText?.[field];
    const [use, value] = [useOf(key), values.get(key) ?? trusted];
    const environment = [...values].find(([field]) => useOf(field) === 'environment')?.[1] ?? trusted;
    const isWrittenAbout = (path: string): boolean =>
      (value.kind === 'list' ? value.items : [value]).flatMap(spellingsOf).some((text) => text.includes(path));
    const fromFile = use === 'command' ? [...this.files].find(([path]) => isWrittenAbout(path))?.[1] : undefined;
    const from = value.from ?? (use === 'command' ? (environment.from ?? fromFile) : undefined);
    if (from === undefined || use === 'label') return undefined;
    let why: string | undefined = 'There it could choose what is changed, fetched or run.';
    if (use === 'environment') why = environmentFault(value);
    if (use === 'content') why = this.contentFault(from, values);
    if (use === 'command') {
      const files = new Set(this.files.keys());
      why = commandFault(value, { variables: new Set(freeVariablesOf(environment)), files });
      for (const path of files) if (!this.files.has(path)) this.files.set(path, from);
      if (type.remembers && values.has(type.remembers.keyField)) {
        why ??= "The command's output goes to the store, which policies trust.";
      }
    }
    if (why === undefined) return undefined;
    return { from, why: fromFile === undefined ? why : `The task writes it to a file that is named there. ${why}` };
  }

  private contentFault(from: string, values: Map<string, Traced>): string | undefined {
    const paths = spellingsOf(values.get('path') ?? values.get('name') ?? trusted);
    for (const path of paths) this.files.set(path, from);
    if (paths.some(isExecutedPlace)) return 'Commands are usually taken from a file at that path.';
    const mode = values.get('mode');
    const mayBeExecutable =
      mode && spellingsOf(mode).some((text) => /[1357].{0,2}$/.test(text) || text.includes(marks.trusted));
    return mayBeExecutable ? 'That file may be executable.' : undefined;
  }
}

export function checkFreeText(task: Task, site: Site, problems: ProblemList): void {
  new FreeTextChecker(task, site, problems).check();
}
