import { isAtLevel } from '@trueup/shared/level';
import { fieldIn } from '@trueup/shared/resources/resource-type';
import { splitFields } from '../parse/parse-resources.ts';
import { checkParameters } from '../schema/parameters.ts';
import { contentPath } from '../schema/references.ts';
import { findCycle } from '../site/find-cycle.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Module, Policy, ResourceDeclaration, Site } from '../site/site.ts';
import { nearestName, printable, quote, suggest } from '../site/wording.ts';
import { checkEdges } from './check-edges.ts';
import { checkInventory, type WrittenTarget } from './check-inventory.ts';

function foldersOf(paths: Iterable<string>): Set<string> {
  const folders = new Set<string>();
  for (const path of paths) {
    for (let end = path.indexOf('/'); end >= 0; end = path.indexOf('/', end + 1)) folders.add(path.slice(0, end));
    folders.add('.');
  }
  return folders;
}

function hintFor(path: string, folder: 'files' | 'templates', known: Iterable<string>, site: Site): string {
  if (/^(\/|\.\.(\/|$))/.test(path)) return ` Give a path inside the site's ${folder}/.`;
  if (/(^|\/)\./.test(path)) return ' Hidden files are ignored, so rename it.';
  if (folder === 'files' && site.templates.has(path)) return ' It is under templates/: use "template".';
  if (site.files.has(path)) return folder === 'files' ? ' It is a file.' : ' It is under files/: use "source".';
  const nearest = nearestName(path, known);
  return nearest === undefined ? ' Add it, or correct the path.' : ` Did you mean ${quote(nearest)}?`;
}

function checkContent(resource: ResourceDeclaration, site: Site, folders: Set<string>, problems: ProblemList): void {
  const type = site.types.get(resource.type);
  const fieldFor = { files: type?.sourceField, templates: type?.text?.templateField };
  for (const folder of ['files', 'templates'] as const) {
    const written = fieldIn(resource.fields, fieldFor[folder]);
    if (written?.kind !== 'literal' || typeof written.value === 'object') continue;
    const path = contentPath(folder, String(written.value));
    const isTree = type?.tree !== undefined;
    const known = isTree ? folders : site[folder];
    if (known.has(path)) continue;
    const missing = `There is no ${isTree ? 'folder' : 'file'} ${quote(path)} under ${folder}/.`;
    problems.error(written.place, missing + hintFor(path, folder, known.keys(), site));
  }
}

/** For what is written out. A stored site of the first level must still load, so there the agent refuses it. */
function checkHazards({ type, name, fields, place }: ResourceDeclaration, site: Site, problems: ProblemList): void {
  if (!isAtLevel(site, 2)) return;
  for (const hazard of site.types.get(type)?.hazards?.(splitFields(fields).fields) ?? []) {
    problems.error(place, `${printable(`${type}:${name.kind === 'literal' ? name.value : '…'}`)} ${hazard}`);
  }
}

/** The resources of the policies, and of the modules that they use. */
function enforcedIn({ policies, modules }: Site): ResourceDeclaration[] {
  const owners = new Set<Policy | Module>(policies.values());
  for (const { resources } of owners) {
    for (const module of resources.flatMap(({ use }) => modules.get(use ?? '') ?? [])) owners.add(module);
  }
  return [...owners].flatMap(({ resources }) => resources);
}

/** A field that holds a template gets the benefit of the doubt here, and is judged when a host is compiled. */
function checkEnforceable(resource: ResourceDeclaration, site: Site, problems: ProblemList): void {
  const { type, name, place, checked } = resource;
  const policyProblems = site.types.get(type)?.policyProblems;
  if (!policyProblems) return;
  const { fields, deferred } = splitFields(resource.fields);
  const spec = checked?.spec ?? { ...fields, ...Object.fromEntries(deferred.map((field) => [field, true])) };
  for (const problem of policyProblems(spec)) {
    problems.error(place, `${printable(`${type}:${name.kind === 'literal' ? name.value : '…'}`)} ${problem}`);
  }
}

function checkInstance({ use, place, fields }: ResourceDeclaration, site: Site, problems: ProblemList): void {
  if (use === undefined) return;
  const module = site.modules.get(use);
  if (module === undefined) {
    problems.error(place, `There is no module ${quote(use)}.${suggest(use, site.modules.keys())}`);
    return;
  }
  const { fields: given, deferred } = splitFields(fields);
  const result = checkParameters(module, given, { deferred });
  for (const { field = '', message } of 'problems' in result ? result.problems : []) {
    problems.error(fields[field]?.place ?? place, message);
  }
}

function checkCycles({ policies, modules }: Site, problems: ProblemList): void {
  const names = (cycle: (Policy | Module)[]): string => cycle.map(({ name }) => name).join(' -> ');
  const waits = findCycle(policies.values(), ({ waitsFor }) => waitsFor.flatMap((w) => policies.get(w.policy) ?? []));
  if (waits?.[0]) {
    const place = waits[0].waitsFor.find(({ policy }) => policy === waits[1]?.name)?.place ?? waits[0].place;
    problems.error(place, `Policies wait for each other: ${names(waits)}. Remove one "waits_for".`);
  }
  const uses = findCycle(modules.values(), ({ resources }) => resources.flatMap((r) => modules.get(r.use ?? '') ?? []));
  if (uses?.[0]) problems.error(uses[0].place, `A module can't use itself: ${names(uses)}. Remove one "use".`);
}

/** The checks that need the whole site at once. */
export function checkSite(site: Site, targets: WrittenTarget[], problems: ProblemList): void {
  const folders = foldersOf(site.files.keys());
  for (const { resources } of [...site.policies.values(), ...site.modules.values(), ...site.tasks.values()]) {
    for (const resource of resources) {
      checkContent(resource, site, folders, problems);
      checkInstance(resource, site, problems);
      checkHazards(resource, site, problems);
    }
  }
  for (const resource of enforcedIn(site)) checkEnforceable(resource, site, problems);
  checkCycles(site, problems);
  checkEdges(site, problems);
  checkInventory(site, targets, problems);
}
