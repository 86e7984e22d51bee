import { fieldIn } from '@trueup/shared/resources/resource-type';
import { outlineOf } from '../check/check-edges.ts';
import type { ResourceDeclaration, Site } from '../site/site.ts';

/** The ids and tags that written resources could have on some host, with those of the modules that they use. */
export class PossibleNames {
  private readonly names = new Set<string>();
  private readonly prefixes = new Set<string>();
  readonly remembers: boolean;

  constructor(declarations: Iterable<ResourceDeclaration>, site: Site) {
    const all = new Set(declarations);
    for (const declaration of all) {
      const { names, prefixes } = outlineOf(declaration, site);
      for (const name of names) this.names.add(name);
      for (const prefix of prefixes) this.prefixes.add(prefix);
      for (const member of site.modules.get(declaration.use ?? '')?.resources ?? []) all.add(member);
    }
    this.remembers = [...all].some(({ type, fields }) => fieldIn(fields, site.types.get(type)?.remembers?.keyField));
  }

  has(name: string): boolean {
    if (this.names.has(name)) return true;
    for (let length = 0; length <= name.length && this.prefixes.size > 0; length++) {
      if (this.prefixes.has(name.slice(0, length))) return true;
    }
    return false;
  }
}
