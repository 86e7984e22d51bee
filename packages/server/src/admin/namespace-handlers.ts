import type { NamespaceEntry, namespaceRoutes } from '@trueup/shared/api/namespaces';
import { addGrant, createNamespace, describeNamespace, removeGrant } from '../namespaces/namespace-admin.ts';
import { deleteSecret, listSecrets, secretTag, setSecret } from '../namespaces/secret-admin.ts';
import { namespaceTag } from '../rollouts/changes.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Call, Handlers } from './call.ts';

function present(
  { core, tag }: Pick<Call<'GET /namespaces'>, 'core' | 'tag'>,
  namespace: Namespace,
): Promise<NamespaceEntry> {
  tag(namespaceTag(namespace));
  return describeNamespace(core.store, namespace);
}

export const namespaceHandlers: Handlers<keyof typeof namespaceRoutes> = {
  'GET /namespaces': async ({ core: { store }, caller }) => {
    const reached = (await store.namespaces.list()).filter(({ name }) => caller.namespaces?.includes(name) ?? true);
    return { namespaces: await Promise.all(reached.map((namespace) => describeNamespace(store, namespace))) };
  },

  'POST /namespaces': async (call) => {
    call.precondition(undefined);
    return present(call, await createNamespace(call.core, call.body.name, call.body.grants ?? []));
  },

  'POST /namespaces/:namespace/grants': async (call) =>
    present(call, await addGrant(call.core, call.params.namespace, call.body, call.precondition)),

  'DELETE /namespaces/:namespace/grants/:id': async (call) =>
    present(call, await removeGrant(call.core, call.params.namespace, call.params.id, call.precondition)),

  'GET /namespaces/:namespace/secrets': async ({ core, params }) => ({
    secrets: await listSecrets(core.store, params.namespace),
  }),

  'PUT /namespaces/:namespace/secrets/:name': async ({ core, params, body, precondition, tag, trail }) => {
    const secret = await setSecret(core.store, core.vault, params, body.value, precondition);
    trail.made({ version: secret.version });
    tag(secretTag(secret));
    return secret;
  },

  'DELETE /namespaces/:namespace/secrets/:name': async ({ core, params, precondition }) => {
    await deleteSecret(core.store, params, precondition);
    return { message: `The secret "${params.name}" is deleted. Hosts keep it until an apply no longer reads it.` };
  },
};
