import type { ReadyStep } from './steps.ts';

/** These pick hosts or put them in order, and look into each only at the attribute that they are given. */
const picking = new Set(['selectattr', 'rejectattr', 'list', 'first', 'last', 'reverse']);
const counting = new Set(['length', 'count']);

function attributeOf({ args, named }: ReadyStep): unknown {
  return named.includes('attribute') ? args[args.length - named.length + named.indexOf('attribute')] : undefined;
}

/**
 * Whether what these steps make of the hosts of `fleet()` may depend on one key of a host. It is false only where that
 * is sure: no step names the key, and the hosts are cut down to other keys before anything sees one whole.
 */
export function mayShow(key: string, steps: readonly ReadyStep[]): boolean {
  for (const step of steps) {
    const { kind, name, args } = step;
    if (JSON.stringify(args).includes(key)) return true;
    const attribute = attributeOf(step);
    const hasAttribute = typeof attribute === 'string' && /^[a-z]/.test(attribute);
    if (kind === 'key') {
      // Any other key is an index into the list.
      if (typeof args[0] === 'string' && /^[a-z]/.test(args[0])) return false;
    } else if (kind === 'operator') return name !== 'only';
    else if (kind !== 'filter') return true;
    else if (counting.has(name) || (name === 'map' && hasAttribute)) return false;
    else if (!picking.has(name) && !(name === 'sort' && hasAttribute)) return true;
  }
  return true;
}
