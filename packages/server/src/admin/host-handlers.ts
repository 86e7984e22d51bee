import type { HostStatus, hostRoutes } from '@trueup/shared/api/hosts';
import { parseDuration } from '@trueup/shared/duration';
import type { Core } from '../core.ts';
import { resyncAll, resyncHost } from '../hosts/ahead.ts';
import { explainHost } from '../hosts/explain.ts';
import {
  type HostRequest,
  hostTag,
  labelHost,
  pauseHost,
  removeHost,
  resumeHost,
  retryHost,
} from '../hosts/host-admin.ts';
import { describeHost, requireVisible } from '../hosts/host-detail.ts';
import { listHosts, summarise } from '../hosts/host-list.ts';
import { deleteValue, getValue, listValues, setValue, storeEntryOf, valueTag } from '../hosts/host-store.ts';
import { listPolicies } from '../hosts/policies.ts';
import { limitedTo } from '../hosts/shared-host.ts';
import type { Host } from '../model/host.ts';
import { statusOf } from '../model/host-view.ts';
import type { Call, Handlers } from './call.ts';

type HostCall = Pick<Call<'GET /hosts/:host'>, 'params' | 'caller' | 'precondition' | 'tag'>;

function requestOf({ params, caller, precondition }: HostCall): HostRequest {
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

export const hostHandlers = (core: Core): Handlers<keyof typeof hostRoutes> => ({
  'GET /hosts': ({ caller, query }) => listHosts(core.store, query, caller.namespaces),

  'GET /summary': ({ caller }) => summarise(core.store, caller.namespaces),

  'GET /policies': ({ caller }) => listPolicies(core.store, caller.namespaces),

  'GET /hosts/:host': async ({ caller, params, tag }) => {
    const host = await core.store.hosts.get(params.host);
    const detail = await describeHost(core, host, caller.namespaces);
    tag(hostTag(limitedTo(host, caller.namespaces)));
    return detail;
  },

  'DELETE /hosts/:host': async (call) => {
    await removeHost(core, requestOf(call));
    return { message: `${call.params.host} is removed, and its key is revoked.` };
  },

  'PATCH /hosts/:host/labels': async (call) => present(call, await labelHost(core, requestOf(call), call.body)),

  'POST /hosts/:host/pause': async (call) => {
    const { body, author } = call;
    const until = Math.round(core.clock.now() + parseDuration(body.for));
    const hold = { resource: body.resource, reason: body.reason || `Paused by ${author}.`, until, by: author };
    return present(call, await pauseHost(core, requestOf(call), hold));
  },

  'POST /hosts/:host/resume': async (call) =>
    present(call, await resumeHost(core, requestOf(call), call.body.resource)),

  'POST /hosts/:host/retry': async (call) => present(call, await retryHost(core, requestOf(call))),

  'POST /hosts/:host/resync': (call) => resyncHost(core, call.params.host, requestOf(call).check),

  'POST /resync': ({ precondition }) => {
    precondition(undefined);
    return resyncAll(core);
  },

  'GET /namespaces/:namespace/hosts/:host/explain': ({ params, query }) =>
    explainHost(core, params.namespace, params.host, query.subject),

  'GET /namespaces/:namespace/hosts/:host/store': async ({ params }) => ({
    entries: (await listValues(core, params)).map(storeEntryOf),
  }),

  'GET /namespaces/:namespace/hosts/:host/store/:key': async ({ params, tag }) => {
    const value = await getValue(core, params);
    tag(valueTag(core, value));
    return storeEntryOf(value);
  },

  'PUT /namespaces/:namespace/hosts/:host/store/:key': async ({ params, body, precondition, tag }) => {
    const value = await setValue(core, params, body.value, precondition);
    tag(valueTag(core, value));
    return storeEntryOf(value);
  },

  'DELETE /namespaces/:namespace/hosts/:host/store/:key': async ({ params, precondition }) => {
    await deleteValue(core, params, precondition);
    return { message: `"${params.key}" is deleted from the store of ${params.host}.` };
  },
});
