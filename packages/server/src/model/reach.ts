import type { Identity } from './host.ts';
import { matchesHostPattern } from './name-pattern.ts';

/** The namespaces that a caller is limited to. Undefined stands for all. */
export type Scope = string[] | undefined;

export const defaultNamespace = 'default';

/** Hosts that an admin gave to a namespace: those with all of the labels and, if there is a pattern, such a name. */
export interface Grant {
  labels: Record<string, string>;
  name?: string;
}

/** To target a host is to be root on it, so only `default` reaches hosts that no admin gave it. */
export function reaches(namespace: { name: string; grants: Grant[] }, host: Identity): boolean {
  if (namespace.name === defaultNamespace) return true;
  return namespace.grants.some(
    ({ labels, name }) =>
      Object.entries(labels).every(([key, value]) => host.labels[key] === value) &&
      (name === undefined || matchesHostPattern(name, host.name)),
  );
}
