import type { Role, Route } from '@trueup/shared/api/route';
import { TrueupError } from '@trueup/shared/errors';
import type { Caller } from '../store/tokens.ts';

const rank: Record<Role, number> = { viewer: 0, operator: 1, admin: 2 };

/** `namespace` is the one that the request's path or query names. */
export function authorise(caller: Caller, route: Route, namespace: string | undefined): void {
  if (rank[caller.role] < rank[route.role]) {
    throw new TrueupError('forbidden', `This needs the ${route.role} role, and the token has the ${caller.role} role.`);
  }
  if (!caller.namespaces) return;
  const limit = `The token is limited to ${caller.namespaces.map((name) => `"${name}"`).join(', ')}`;
  if (route.fleetWide) throw new TrueupError('forbidden', `${limit}, and this concerns the whole fleet.`);
  if (namespace !== undefined && !caller.namespaces.includes(namespace)) {
    throw new TrueupError('forbidden', `${limit}, and does not reach "${namespace}". Pass --namespace.`);
  }
}
