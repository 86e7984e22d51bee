import type { Resource } from '@trueup/shared/protocol/catalog';
import { placeIn } from '@trueup/shared/protocol/keys';
import { normaliseName } from '../schema/check-resource.ts';
import type { ResourceDeclaration, Site } from '../site/site.ts';
import { writtenName } from './render-resource.ts';

function asWritten(declaration: ResourceDeclaration, site: Site, revert: boolean): Resource {
  const { type, checked, fields } = declaration;
  const definition = site.types.get(type);
  const literal =
    definition && declaration.name.kind === 'literal' && normaliseName(definition, declaration.name.value);
  const name = checked?.name ?? (literal || writtenName(declaration));
  const spec = placeIn((key) => {
    const field = fields[key];
    return checked?.spec[key] ?? (field && (field.kind === 'literal' ? field.value : writtenName({ name: field })));
  });
  // Such a type's id is made from fields too, and they aren't rendered.
  const id = checked?.id ?? `${type}:${definition?.identity ? '…' : name}`;
  return { id, type, name, spec, revert: revert || undefined };
}

/** Every resource that a policy or its modules declare, whatever their conditions and without rendering anything. */
export function writtenResources(site: Site, name: string): Resource[] {
  const policy = site.policies.get(name);
  const reverts = new Map<ResourceDeclaration, boolean>();
  const add = (declarations: ResourceDeclaration[], inherited: boolean): void => {
    for (const declaration of declarations) {
      const revert = declaration.onRemove === undefined ? inherited : declaration.onRemove === 'revert';
      if (reverts.get(declaration) === true || reverts.get(declaration) === revert) continue;
      reverts.set(declaration, revert);
      add(site.modules.get(declaration.use ?? '')?.resources ?? [], revert);
    }
  };
  add(policy?.resources ?? [], policy?.onRemove === 'revert');
  return [...reverts].flatMap(([declaration, revert]) =>
    declaration.use === undefined ? asWritten(declaration, site, revert && policy?.enforce === true) : [],
  );
}
