import type { VNode } from 'preact';
import { changeQuery, useParam } from '../address.ts';
import { useSession } from '../api/session.ts';

// Controls whose value lives in the address.

interface SearchProps {
  label: string;
  param?: string;
  onEnter?: () => void;
}

export function Search({ label, param = 'search', onEnter }: SearchProps): VNode {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      spellcheck={false}
      value={useParam(param) ?? ''}
      onInput={(event) => changeQuery({ [param]: event.currentTarget.value })}
      onKeyDown={(event) => event.key === 'Enter' && onEnter?.()}
    />
  );
}

interface ChoiceProps {
  label: string;
  param: string;
  /** The first option is the default, for an address without the parameter. */
  options: [value: string, text: string][];
}

export function Choice({ label, param, options }: ChoiceProps): VNode {
  const chosen = useParam(param) ?? options[0]?.[0] ?? '';
  const offered = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  return (
    <select aria-label={label} value={chosen} onChange={(event) => changeQuery({ [param]: event.currentTarget.value })}>
      {offered.map(([value, text]) => (
        <option value={value}>{text}</option>
      ))}
    </select>
  );
}

/** `default` comes first, if it is among them. */
function inOrder(namespaces: string[]): string[] {
  return namespaces.toSorted((a, b) => Number(b === 'default') - Number(a === 'default'));
}

/** The namespace that the address names, or else the first of those that can be shown. */
export function useNamespace(among?: string[]): string {
  const { caller } = useSession();
  return useParam('namespace') ?? inOrder(among ?? caller.namespaces)[0] ?? 'default';
}

export function NamespaceChoice({ among }: { among?: string[] }): VNode | null {
  const { caller } = useSession();
  const namespaces = inOrder(among ?? caller.namespaces);
  if (namespaces.length < 2) return null;
  return <Choice label="Namespace" param="namespace" options={namespaces.map((name) => [name, `Namespace ${name}`])} />;
}
