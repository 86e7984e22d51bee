import type { HostStatus, hostRoutes } from '@trueup/shared/api/hosts';
import { parseDuration } from '@trueup/shared/duration';
import { resyncAll, resyncHost } from '../hosts/ahead.ts';
import { explainHost } from '../hosts/explain.ts';
import { afterDelivery, pauseHost, resumeHost } from '../hosts/holds.ts';
import {
  type HostAdminDeps,
  type HostRequest,
  hostTag,
  labelHost,
  removeHost,
  retryHost,
} from '../hosts/host-admin.ts';
import { describeHost, requireVisible } from '../hosts/host-detail.ts';
import { listHosts, summarise } from '../hosts/host-list.ts';
import { deleteValue, getValue, listValues, setValue, storeEntryOf, valueTag } from '../hosts/host-store.ts';
import { listPolicies } from '../hosts/policies.ts';
import { limitedTo } from '../hosts/shared-host.ts';
import type { Host } from '../model/host.ts';
import { statusOf } from '../model/host-view.ts';
import { withTurnHolders } from '../reboots/turn-holders.ts';
import { endTurn } from '../reboots/turns.ts';
import type { CompileDeps } from '../reconcile/compile-pass.ts';
import { rolloutsOfHost } from '../rollouts/describe.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import type { Call, Handlers } from './call.ts';

type HostDeps = HostAdminDeps &
  CompileDeps & {
    store: StoreOf<'hosts' | 'dirty' | 'values' | 'namespaces' | 'settings'> &
      Reads<'inventory' | 'operations' | 'eventLog' | 'reboots'>;
  };

type HostCall = Pick<Call<'GET /hosts/:host'>, 'params' | 'caller' | 'precondition' | 'tag'>;

export function requestOf({ params, caller, precondition }: HostCall): HostRequest {
  return {
    name: params.host,
    scope: caller.namespaces,
    check(host) {
      requireVisible(host, caller.namespaces);
      precondition(hostTag(limitedTo(host, caller.namespaces)));
    },
  };
}

function present({ caller, tag }: HostCall, host: Host): HostStatus {
  tag(hostTag(limitedTo(host, caller.namespaces)));
  return statusOf(limitedTo(host, caller.namespaces));
}

export const hostHandlers = (deps: HostDeps): Handlers<keyof typeof hostRoutes> => ({
  'GET /hosts': async ({ caller, query }) => {
    const page = await listHosts(deps.store, query, caller.namespaces);
    return { ...page, hosts: await withTurnHolders(deps.store, page.hosts) };
  },

  'GET /summary': ({ caller }) => summarise(deps.store, caller.namespaces),

  'GET /policies': ({ caller }) => listPolicies(deps.store, caller.namespaces),

  'GET /hosts/:host': async ({ caller, params, tag }) => {
    const host = await deps.store.hosts.get(params.host);
    const described = await describeHost(deps, host, caller.namespaces);
    const [detail = described] = await withTurnHolders(deps.store, [described]);
    tag(hostTag(limitedTo(host, caller.namespaces)));
    return { ...detail, rollouts: await rolloutsOfHost(deps.store, host.name, caller.namespaces) };
  },

  'DELETE /hosts/:host': async (call) => {
    await removeHost(deps, requestOf(call));
    return { message: `${call.params.host} is removed, and its key is revoked.` };
  },

  'PATCH /hosts/:host/labels': async (call) => present(call, await labelHost(deps, requestOf(call), call.body)),

  'POST /hosts/:host/pause': async (call) => {
    const { body, author } = call;
    const until = Math.round(deps.clock.now() + parseDuration(body.for));
    const hold = { resource: body.resource, reason: body.reason || `Paused by ${author}.`, until, by: author };
    return present(call, await afterDelivery(deps, await pauseHost(deps, requestOf(call), hold)));
  },

  'POST /hosts/:host/resume': async (call) => {
    const { resource, hold, mine } = call.body;
    const choice = { resource, ids: typeof hold === 'string' ? [hold] : hold, by: mine ? call.author : undefined };
    return present(call, await afterDelivery(deps, await resumeHost(deps, requestOf(call), choice)));
  },

  'POST /hosts/:host/retry': async (call) => present(call, await retryHost(deps, requestOf(call))),

  'POST /hosts/:host/end-turn': async (call) => present(call, await endTurn(deps, requestOf(call))),

  'POST /hosts/:host/resync': (call) => resyncHost(deps, call.params.host, requestOf(call).check),

  'POST /resync': ({ precondition }) => {
    precondition(undefined);
    return resyncAll(deps);
  },

  'GET /namespaces/:namespace/hosts/:host/explain': ({ params, query }) =>
    explainHost(deps, params.namespace, params.host, query.subject),

  'GET /namespaces/:namespace/hosts/:host/store': async ({ params }) => ({
    entries: (await listValues(deps, params)).map(storeEntryOf),
  }),

  'GET /namespaces/:namespace/hosts/:host/store/:key': async ({ params, tag }) => {
    const value = await getValue(deps, params);
    tag(valueTag(deps, value));
    return storeEntryOf(value);
  },

  'PUT /namespaces/:namespace/hosts/:host/store/:key': async ({ params, body, precondition, tag }) => {
    const value = await setValue(deps, params, body.value, precondition);
    tag(valueTag(deps, value));
    return storeEntryOf(value);
  },

  'DELETE /namespaces/:namespace/hosts/:host/store/:key': async ({ params, precondition }) => {
    await deleteValue(deps, params, precondition);
    return { message: `"${params.key}" is deleted from the store of ${params.host}.` };
  },
});
