// A plan says which tasks an apply would change. A task changes with its own text, and also with the modules, templates,
// files, providers and data that it uses, so its digest covers those. Where a name is only known after rendering, it
// covers all that the name could be: a plan may then list a task that does the same as before, but it never misses one.
import { sha256 } from '@trueup/shared/digest';
import { isJsonObject } from '@trueup/shared/json';
import { fieldIn } from '@trueup/shared/resources/resource-type';
import { type Findings, type Source, TemplateInspector } from '../check/template-findings.ts';
import { contentPath } from '../schema/references.ts';
import type { DataNode, ResourceDeclaration, Site, Target, Task, Templated } from '../site/site.ts';
import { withMembers } from '../site/with-members.ts';
import { type Expression, walk } from '../templates/syntax/expression.ts';
import type { TaskSummary } from './compiler.ts';

/** Without places, so that moving a task changes nothing. Values are left whole, since their keys are the site's own. */
function withoutPlaces(part: unknown): unknown {
  if (part instanceof Map || Array.isArray(part)) return [...part].map(withoutPlaces);
  if (typeof part !== 'object' || part === null) return part;
  const entries = Object.entries(part).filter(([key]) => key !== 'place' && key !== 'checked');
  return entries.map(([key, inner]) => {
    if (key === 'fields') return withoutPlaces(Object.entries(inner));
    return [key, ['value', 'default', 'choices'].includes(key) ? inner : withoutPlaces(inner)];
  });
}

function templatesIn(value: Templated | undefined): (Templated & { kind: 'template' })[] {
  if (value?.kind === 'list') return value.items.flatMap(templatesIn);
  if (value?.kind === 'map') return value.entries.flatMap(([, each]) => templatesIn(each));
  return value?.kind === 'template' ? [value] : [];
}

function secretsIn(sources: Source[]): TaskSummary['secrets'] {
  const names: (Expression | undefined)[] = [];
  for (const expression of sources
    .flatMap(({ inspection }) => inspection.template.tags)
    .flatMap((tag) => tag.expressions)) {
    walk(expression, (each) => each.kind === 'call' && each.callee === 'secret' && names.push(each.args[0]));
  }
  const written = names.flatMap((name) => (name?.kind === 'literal' ? String(name.value) : []));
  return written.length < names.length ? 'any' : [...new Set(written)].sort();
}

/** What a layer of data says at a path, or above it where it has no map. */
function dataAt(node: DataNode | undefined, [key, ...rest]: string[]): unknown {
  if (!node || key === undefined || !isJsonObject(node.value)) return node?.value;
  return dataAt(node.entries?.get(key), rest) ?? (node.replace ? 'replaced' : undefined);
}

export class TaskInputs {
  private readonly inspector: TemplateInspector;

  constructor(private readonly site: Site) {
    this.inspector = new TemplateInspector(site);
  }

  of(task: Task): Pick<TaskSummary, 'digest' | 'secrets'> {
    const steps = withMembers(task.resources, this.site.modules);
    const modules = [...new Set(steps.flatMap(({ use }) => this.site.modules.get(use ?? '') ?? []))];
    const sources = this.sourcesOf(
      steps,
      [task, ...modules, ...steps].flatMap(({ vars }) => vars.map(([, value]) => value)),
    );
    const inputs = [
      withoutPlaces([task.vars, task.resources, modules]),
      sources.map(({ text }) => text),
      steps.map((step) => [this.filesOf(step), this.site.providers.get(step.type)]),
      this.dataOf(sources),
      this.site.level,
    ];
    return { digest: sha256(JSON.stringify(inputs)), secrets: secretsIn(sources) };
  }

  /** A digest of who belongs to the groups that a target names. */
  groupsOf({ any, all, except }: Target): string {
    const names = new Set([...any, ...all, ...except]);
    const members = [];
    for (const name of names) {
      const { labels, hosts, groups = [] } = this.site.groups.get(name) ?? {};
      members.push([labels, hosts, groups]);
      for (const inner of groups) names.add(inner);
    }
    return sha256(JSON.stringify(members));
  }

  private sourcesOf(steps: ResourceDeclaration[], vars: Templated[]): Source[] {
    const { inspector, site } = this;
    const allFiles = (): Findings[] => [...site.templates.keys()].map((path) => inspector.file(path));
    const values = steps.flatMap((step) => [
      step.name,
      step.forEach,
      step.after,
      step.notify,
      step.tag,
      ...Object.values(step.fields),
    ]);
    const files = steps.flatMap(({ type, fields }) => fieldIn(fields, site.types.get(type)?.text?.templateField) ?? []);
    const sources = [
      ...[...vars, ...values]
        .flatMap(templatesIn)
        .map(({ source, place }) => inspector.inline(source, 'template', place)),
      ...steps.flatMap(({ when }) => when).map(({ source, place }) => inspector.inline(source, 'expression', place)),
      ...files.flatMap((file) =>
        file.kind === 'literal' ? inspector.file(contentPath('templates', String(file.value))) : allFiles(),
      ),
    ].flatMap((findings) => findings.sources);
    const includesAny = sources.some(({ inspection }) =>
      inspection.template.tags.some((tag) => 'template' in tag && tag.template.kind !== 'literal'),
    );
    return [...new Set([...sources, ...(includesAny ? allFiles().flatMap((findings) => findings.sources) : [])])];
  }

  private filesOf({ type, fields }: ResourceDeclaration): unknown[] {
    const source = fieldIn(fields, this.site.types.get(type)?.sourceField);
    if (!source) return [];
    const path = source.kind === 'literal' ? contentPath('files', String(source.value)) : '.';
    const named = [...this.site.files].filter(
      ([each]) => ['.', 'files', each].includes(path) || each.startsWith(`${path}/`),
    );
    return named.map(([each, { digest, executable }]) => [each, digest, executable]);
  }

  /** A group counts with its members, since they decide who gets its data. */
  private dataOf(sources: Source[]): unknown[] {
    const { data, groups, hosts } = this.site;
    const reads = sources.flatMap(({ inspection }) => inspection.reads);
    const paths = new Map(reads.filter(({ name }) => name === 'data').map(({ path }) => [path.join('\0'), path]));
    const readsFleet = sources.some(({ text }) => /\bfleet\s*\(/.test(text));
    if (readsFleet && sources.some(({ text }) => /\bdata\b/.test(text))) paths.set('', []);
    const readsGroups =
      readsFleet || reads.some(({ name, path }) => name === 'host' && (path[0] ?? 'groups') === 'groups');
    return [{ data }, ...groups.values(), ...hosts.values()].flatMap(({ data: layer, ...owner }) => {
      const values = [...paths.values()].map((path) => dataAt(layer, path));
      const matters = values.some((value) => value !== undefined) || (readsGroups && 'labels' in owner);
      return matters ? [[withoutPlaces(owner), values]] : [];
    });
  }
}
