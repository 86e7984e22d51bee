import type { accessRoutes } from '@trueup/shared/api/access';
import type { auditRoutes } from '@trueup/shared/api/audit';
import type { tokenRoutes } from '@trueup/shared/api/tokens';
import { productVersion } from '@trueup/shared/version';
import { listApiTokens, mintApiToken, revokeApiToken } from '../access/api-tokens.ts';
import { createJoinToken, listJoinTokens, revokeJoinToken } from '../access/enrolment.ts';
import { listAudit } from '../activity/audit.ts';
import type { Handlers } from './call.ts';

export const accessHandlers: Handlers<keyof (typeof accessRoutes & typeof tokenRoutes & typeof auditRoutes)> = {
  'GET /whoami': async ({ core, caller: { name, role, namespaces } }) => ({
    name,
    role,
    namespaces: namespaces ?? (await core.store.namespaces.list()).map((namespace) => namespace.name),
    limited: namespaces !== undefined,
    serverVersion: productVersion,
  }),

  'POST /join-tokens': async ({ core, body, precondition, trail }) => {
    precondition(undefined);
    const created = await createJoinToken(core, body);
    trail.made({ id: created.id });
    return created;
  },

  'GET /join-tokens': async ({ core }) => ({ joinTokens: await listJoinTokens(core.store, core.clock.now()) }),

  'DELETE /join-tokens/:id': async ({ core, params: { id }, precondition }) => {
    precondition(id);
    await revokeJoinToken(core.store, id);
    return { message: `Join token ${id} is revoked.` };
  },

  'POST /tokens': async ({ core, caller, body, precondition, trail }) => {
    precondition(undefined);
    const created = await mintApiToken(core.store, core.clock, caller, body);
    trail.made({ id: created.id, name: created.name });
    return created;
  },

  'GET /tokens': async ({ core, caller }) => ({ tokens: await listApiTokens(core.store, caller, core.clock.now()) }),

  'DELETE /tokens/:id': async ({ core, caller, params, precondition }) => {
    const { id, name } = await revokeApiToken(core.store, caller, params.id, precondition);
    return { message: `The token "${name}" (${id}) is revoked.` };
  },

  'GET /audit': ({ core, caller, query }) => listAudit(core.store, core.clock.now(), query, caller.namespaces),
};
