import type { hostLifecycleRoutes } from '@trueup/shared/api/host-lifecycle';
import { listDecommissions } from '../hosts/decommission.ts';
import type { RemovalRepositories } from '../hosts/removal.ts';
import { previewRemoval, removeMany } from '../hosts/remove-many.ts';
import type { Uptime } from '../hosts/uptime.ts';
import { plainAddress } from '../http/peer.ts';
import { type RenameDeps, renameHost } from '../renames/rename.ts';
import type { StoreOf } from '../store/store.ts';
import type { Handlers } from './call.ts';
import { requestOf } from './host-handlers.ts';

type LifecycleDeps = RenameDeps & {
  store: StoreOf<RemovalRepositories | 'decommissions'>;
  uptime: Pick<Uptime, 'spans'>;
};

export const hostLifecycleHandlers = (deps: LifecycleDeps): Handlers<keyof typeof hostLifecycleRoutes> => ({
  'POST /hosts/:host/rename': (call) => renameHost(deps, requestOf(call), { ...call.body, by: call.author }),

  'POST /removals/preview': async ({ body }) => ({ hosts: await previewRemoval(deps, body) }),

  'POST /removals': ({ body, caller, request, precondition }) => {
    precondition(undefined);
    return removeMany(deps, body, { actor: caller.name, tokenId: caller.id, address: plainAddress(request.ip) });
  },

  'GET /decommissions': ({ query }) => listDecommissions(deps.store, query),
});
