import type { Namespace } from '../store/namespaces.ts';
import type { Identity } from './host.ts';
import { matchesHostPattern } from './name-pattern.ts';

export const defaultNamespace = 'default';

/** To target a host is to be root on it, so only `default` reaches hosts that no admin gave it. */
export function reaches(namespace: Namespace, host: Identity): boolean {
  if (namespace.name === defaultNamespace) return true;
  return namespace.grants.some(
    ({ labels, name }) =>
      Object.entries(labels).every(([key, value]) => host.labels[key] === value) &&
      (name === undefined || matchesHostPattern(name, host.name)),
  );
}
