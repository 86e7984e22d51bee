import type { accessRoutes } from '@trueup/shared/api/access';
import type { auditRoutes } from '@trueup/shared/api/audit';
import type { tokenRoutes } from '@trueup/shared/api/tokens';
import { productVersion } from '@trueup/shared/version';
import { listApiTokens, mintApiToken, revokeApiToken } from '../access/api-tokens.ts';
import { createJoinToken, type EnrolmentDeps, listJoinTokens, revokeJoinToken } from '../access/enrolment.ts';
import { listAudit } from '../activity/activity.ts';
import type { StoreOf } from '../store/store.ts';
import type { Handlers } from './call.ts';

type AccessDeps = EnrolmentDeps & { store: StoreOf<'apiTokens' | 'joinTokens' | 'namespaces' | 'audit'> };
type AccessRoute = keyof (typeof accessRoutes & typeof tokenRoutes & typeof auditRoutes);

export const accessHandlers = (deps: AccessDeps): Handlers<AccessRoute> => ({
  'GET /whoami': async ({ caller: { name, role, tasks, namespaces } }) => ({
    name,
    role,
    tasks,
    namespaces: namespaces ?? (await deps.store.namespaces.list()).map((namespace) => namespace.name),
    limited: namespaces !== undefined,
    serverVersion: productVersion,
  }),

  'POST /join-tokens': async ({ body, precondition, trail }) => {
    precondition(undefined);
    const created = await createJoinToken(deps, body);
    trail.made({ id: created.id });
    return created;
  },

  'GET /join-tokens': async () => ({ joinTokens: await listJoinTokens(deps.store, deps.clock.now()) }),

  'DELETE /join-tokens/:id': async ({ params: { id }, precondition }) => {
    precondition(id);
    await revokeJoinToken(deps.store, id);
    return { message: `Join token ${id} is revoked.` };
  },

  'POST /tokens': async ({ caller, body, precondition, trail }) => {
    precondition(undefined);
    const created = await mintApiToken(deps.store, deps.clock, caller, body);
    trail.made({ id: created.id, name: created.name });
    return created;
  },

  'GET /tokens': async ({ caller }) => ({ tokens: await listApiTokens(deps.store, caller, deps.clock.now()) }),

  'DELETE /tokens/:id': async ({ caller, params, precondition }) => {
    const { id, name } = await revokeApiToken(deps.store, caller, params.id, precondition);
    return { message: `The token "${name}" (${id}) is revoked.` };
  },

  'GET /audit': ({ caller, query }) => listAudit(deps.store, deps.clock.now(), query, caller.namespaces),
});
