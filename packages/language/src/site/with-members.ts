import type { ResourceDeclaration, Site } from './site.ts';

/** The declarations, and then those of every module that they use, however deeply. Each comes once. */
export function withMembers(
  declarations: Iterable<ResourceDeclaration>,
  modules: Site['modules'],
): ResourceDeclaration[] {
  const all = new Set(declarations);
  for (const { use } of all) for (const member of modules.get(use ?? '')?.resources ?? []) all.add(member);
  return [...all];
}
