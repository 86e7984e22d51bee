import type { accessRoutes } from '@trueup/shared/api/access';
import { productVersion } from '@trueup/shared/version';
import { listNamespaces } from '../store/namespaces.ts';
import { createJoinToken, listJoinTokens, revokeJoinToken } from '../workflows/enrolment.ts';
import type { Handlers } from './call.ts';

export const accessHandlers: Handlers<keyof typeof accessRoutes> = {
  'GET /whoami': async ({ core, caller: { name, role, namespaces } }) => ({
    name,
    role,
    namespaces: namespaces ?? (await listNamespaces(core.store.db)).map((namespace) => namespace.name),
    limited: namespaces !== undefined,
    serverVersion: productVersion,
  }),

  'POST /join-tokens': ({ core, body, precondition }) => {
    precondition(undefined);
    return createJoinToken(core, body);
  },

  'GET /join-tokens': async ({ core }) => ({ joinTokens: await listJoinTokens(core) }),

  'DELETE /join-tokens/:id': async ({ core, params: { id }, precondition }) => {
    precondition(id);
    await revokeJoinToken(core, id);
    return { message: `Join token ${id} is revoked.` };
  },
};
