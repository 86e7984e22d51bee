import { fieldIn } from '@trueup/shared/resources/resource-type';
import { givenNames } from '../parse/parse-templated.ts';
import { contentPath } from '../schema/references.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Condition, Module, Policy, ResourceDeclaration, Site, Templated, Vars } from '../site/site.ts';
import { formatPlace } from '../site/site-files.ts';
import { nearestName, quote, suggest } from '../site/wording.ts';
import { repeatableAdvice } from '../templates/inspect.ts';
import { checkFacts } from './check-facts.ts';
import { checkFleetTargets } from './check-inventory.ts';
import { DataKeys } from './data-keys.ts';
import { type Findings, type Read, TemplateInspector } from './template-findings.ts';

/** The names that a template can see, from the outermost set to the innermost. */
interface Scope {
  names: ReadonlySet<string>[];
  /** Names of which a `when` around it asks whether they are defined. */
  guarded: string[];
  /** Whether there may be hosts on which it is never rendered. */
  mayBeSkipped: boolean;
  /** The module or task whose `params` it sees. */
  owner?: Pick<Module, 'params'>;
}

const everywhere = new Set(givenNames.filter((name) => name !== 'item' && name !== 'params'));
const inOutputs = new Set(['data', 'fleet']);
const hostKeys = ['name', 'labels', 'groups', 'draining'];

const advice = new Map([
  ['item', ' Only a resource with "for_each" has it.'],
  ['params', ' Only a module or a task has it.'],
  ...['host', 'facts', 'store', 'secret'].map((name) => [name, ' An output sees only data and fleet().'] as const),
  ['inventory_hostname', ' Use host.name.'],
  ['group_names', ' Use host.groups.'],
  ['groups', ' Use fleet(GROUP), or host.groups.'],
  ['hostvars', ' Use fleet(TARGET).'],
  ...['lookup', 'now'].map((name) => [name, ` ${repeatableAdvice}`] as const),
]);

function namesOf(vars: Vars): Set<string> {
  return new Set(vars.map(([name]) => name));
}

class TemplateChecker {
  private readonly inspector: TemplateInspector;
  private readonly dataKeys: DataKeys;
  /** A template that many resources share is reported once. */
  private readonly reported = new Set<string>();

  constructor(
    private readonly site: Site,
    private readonly problems: ProblemList,
  ) {
    this.inspector = new TemplateInspector(site);
    this.dataKeys = DataKeys.of(site);
  }

  check(): void {
    const { policies, modules, tasks, outputs } = this.site;
    const base: Scope = { names: [everywhere], guarded: [], mayBeSkipped: false };
    for (const policy of policies.values()) this.policy(policy, base);
    for (const owner of [...modules.values(), ...tasks.values()]) {
      const outer = { names: [everywhere, new Set(['params'])], guarded: [], mayBeSkipped: !('pace' in owner), owner };
      const scope = this.enter(outer, owner.vars, []);
      for (const resource of owner.resources) this.resource(resource, scope);
    }
    for (const { value } of outputs.values()) this.value(value, { ...base, names: [inOutputs] });
    const unreached = [...this.site.templates.keys()].filter((name) => !this.inspector.reached.has(name));
    this.unreachedFiles(unreached);
    checkFleetTargets(this.site, this.inspector.fleetTargets, this.problems);
    checkFacts(this.site, this.inspector, unreached, this.problems);
  }

  private policy({ vars, when, requires, resources }: Policy, base: Scope): void {
    const scope = this.enter(this.enter(base, vars, when), [], requires);
    for (const resource of resources) this.resource(resource, scope);
  }

  private enter(outer: Scope, vars: Vars, conditions: Condition[]): Scope {
    let scope = vars.length > 0 ? { ...outer, names: [...outer.names, namesOf(vars)] } : outer;
    for (const { source, place } of conditions) {
      const findings = this.inspector.inline(source, 'expression', place);
      this.report(findings, scope);
      scope = { ...scope, guarded: [...scope.guarded, ...findings.guarded], mayBeSkipped: true };
    }
    // A variable is rendered only when something reads it.
    for (const [, value] of vars) this.value(value, { ...scope, mayBeSkipped: true });
    return scope;
  }

  private resource(resource: ResourceDeclaration, outer: Scope): void {
    const { forEach, vars, when, fields, name, after, notify, tag, type } = resource;
    this.value(forEach, outer);
    const scope = this.enter(forEach ? { ...outer, names: [...outer.names, new Set(['item'])] } : outer, vars, when);
    for (const value of [name, after, notify, tag, ...Object.values(fields)]) this.value(value, scope);
    const template = fieldIn(fields, this.site.types.get(type)?.text?.templateField);
    if (template?.kind !== 'literal') return;
    const path = contentPath('templates', String(template.value));
    if (this.site.templates.has(path)) this.report(this.inspector.file(path), scope);
  }

  private value(templated: Templated | undefined, scope: Scope): void {
    if (templated?.kind === 'list') for (const item of templated.items) this.value(item, scope);
    if (templated?.kind === 'map') for (const [, item] of templated.entries) this.value(item, scope);
    if (templated?.kind !== 'template') return;
    this.report(this.inspector.inline(templated.source, 'template', templated.place), scope);
  }

  /** A name that only rendering gives may reach them, so their faults are worth a warning. */
  private unreachedFiles(unreached: string[]): void {
    for (const problem of unreached.flatMap((name) => this.inspector.file(name).problems)) {
      this.problems.warn(problem, problem.message);
    }
  }

  private report({ problems, reads }: Findings, scope: Scope): void {
    for (const problem of problems) this.problems.error(problem, problem.message);
    for (const read of reads) {
      if (scope.guarded.includes(read.name)) continue;
      if (!scope.names.some((names) => names.has(read.name))) this.unknownName(read, scope);
      else if (read.name === 'data') this.dataPath(read, scope);
      else if (read.name === 'host') this.key(read, hostKeys);
      else if (read.name === 'params' && !scope.owner?.params.has(read.path[0] ?? '')) {
        this.key(read, [...(scope.owner?.params.keys() ?? [])]);
      }
    }
  }

  private isNew({ name, path, place }: Read, severity: string): boolean {
    const size = this.reported.size;
    return this.reported.add(`${severity} ${formatPlace(place)} ${name}.${path.join('.')}`).size > size;
  }

  private unknownName(read: Read, scope: Scope): void {
    if (!this.isNew(read, 'error')) return;
    const { name, place } = read;
    const visible = scope.names.flatMap((names) => [...names]);
    const inParams = scope.owner?.params.has(name) ? `params.${name}` : undefined;
    const meant = inParams ?? (this.dataKeys.keys.has(name) ? `data.${name}` : nearestName(name, visible));
    const otherwise = name.startsWith('ansible_') ? ' Facts are under "facts".' : ' Add it to "vars", or use !raw.';
    const fix = advice.get(name) ?? (meant === undefined ? otherwise : ` Did you mean ${quote(meant)}?`);
    this.problems.error(place, `${quote(name)} is undefined.${fix}`);
  }

  private key({ name, path: [key], place }: Read, known: string[]): void {
    if (key === undefined || known.includes(key)) return;
    this.problems.error(place, `${quote(`${name}.${key}`)} is undefined.${suggest(key, known)}`);
  }

  private dataPath(read: Read, scope: Scope): void {
    const missing = this.dataKeys.firstMissing(read.path);
    const severity = read.mayBeSkipped || scope.mayBeSkipped ? 'warn' : 'error';
    if (missing === undefined || !this.isNew(read, severity)) return;
    const known = ['data', ...read.path.slice(0, missing.depth)].join('.');
    const key = read.path[missing.depth] ?? '';
    const nearest = nearestName(key, missing.known);
    const fix =
      nearest === undefined ? 'Set it, or add "| default(…)".' : `Did you mean ${quote(`${known}.${nearest}`)}?`;
    this.problems[severity](
      read.place,
      `${quote(`${known}.${key}`)} is undefined: no data, group or host sets it. ${fix}`,
    );
  }
}

/** Finds what is wrong with a site's templates on every host: bad syntax, and filters and names that don't exist. */
export function checkTemplates(site: Site, problems: ProblemList): void {
  new TemplateChecker(site, problems).check();
}
