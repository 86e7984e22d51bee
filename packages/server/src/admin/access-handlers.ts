import type { accessRoutes } from '@trueup/shared/api/access';
import type { auditRoutes } from '@trueup/shared/api/audit';
import type { tokenRoutes } from '@trueup/shared/api/tokens';
import type { Clock } from '@trueup/shared/clock';
import { productVersion } from '@trueup/shared/version';
import { listApiTokens, mintApiToken, revokeApiToken } from '../access/api-tokens.ts';
import { createJoinToken, type EnrolmentDeps, listJoinTokens, revokeJoinToken } from '../access/enrolment.ts';
import { listAudit } from '../activity/activity.ts';
import type { StoreOf } from '../store/store.ts';
import type { Handlers } from './call.ts';

export const accessHandlers = (
  store: StoreOf<'apiTokens' | 'joinTokens' | 'namespaces' | 'audit'>,
  clock: Clock,
  enrolment: EnrolmentDeps,
): Handlers<keyof (typeof accessRoutes & typeof tokenRoutes & typeof auditRoutes)> => ({
  'GET /whoami': async ({ caller: { name, role, namespaces } }) => ({
    name,
    role,
    namespaces: namespaces ?? (await store.namespaces.list()).map((namespace) => namespace.name),
    limited: namespaces !== undefined,
    serverVersion: productVersion,
  }),

  'POST /join-tokens': async ({ body, precondition, trail }) => {
    precondition(undefined);
    const created = await createJoinToken(enrolment, body);
    trail.made({ id: created.id });
    return created;
  },

  'GET /join-tokens': async () => ({ joinTokens: await listJoinTokens(store, clock.now()) }),

  'DELETE /join-tokens/:id': async ({ params: { id }, precondition }) => {
    precondition(id);
    await revokeJoinToken(store, id);
    return { message: `Join token ${id} is revoked.` };
  },

  'POST /tokens': async ({ caller, body, precondition, trail }) => {
    precondition(undefined);
    const created = await mintApiToken(store, clock, caller, body);
    trail.made({ id: created.id, name: created.name });
    return created;
  },

  'GET /tokens': async ({ caller }) => ({ tokens: await listApiTokens(store, caller, clock.now()) }),

  'DELETE /tokens/:id': async ({ caller, params, precondition }) => {
    const { id, name } = await revokeApiToken(store, caller, params.id, precondition);
    return { message: `The token "${name}" (${id}) is revoked.` };
  },

  'GET /audit': ({ caller, query }) => listAudit(store, clock.now(), query, caller.namespaces),
});
