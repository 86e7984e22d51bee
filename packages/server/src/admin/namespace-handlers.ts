import type { NamespaceEntry, namespaceRoutes } from '@trueup/shared/api/namespaces';
import type { Vault } from '../common/vault.ts';
import {
  addGrant,
  createNamespace,
  describeNamespace,
  type NamespaceDeps,
  removeGrant,
} from '../namespaces/namespace-admin.ts';
import { deleteSecret, listSecrets, secretTag, setSecret } from '../namespaces/secret-admin.ts';
import { namespaceTag } from '../rollouts/record-change.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { StoreOf } from '../store/store.ts';
import type { Call, Handlers } from './call.ts';

type HandlerDeps = NamespaceDeps & { store: StoreOf<'namespaces' | 'secrets' | 'revisions'>; vault: Vault };

export function namespaceHandlers(deps: HandlerDeps): Handlers<keyof typeof namespaceRoutes> {
  const { store, vault } = deps;
  const present = ({ tag }: Pick<Call<'GET /namespaces'>, 'tag'>, namespace: Namespace): Promise<NamespaceEntry> => {
    tag(namespaceTag(namespace));
    return describeNamespace(store, namespace);
  };
  return {
    'GET /namespaces': async ({ caller }) => {
      const reached = (await store.namespaces.list()).filter(({ name }) => caller.namespaces?.includes(name) ?? true);
      return { namespaces: await Promise.all(reached.map((namespace) => describeNamespace(store, namespace))) };
    },

    'POST /namespaces': async (call) => {
      call.precondition(undefined);
      return present(call, await createNamespace(deps, call.body.name, call.body.grants ?? []));
    },

    'POST /namespaces/:namespace/grants': async (call) =>
      present(call, await addGrant(deps, call.params.namespace, call.body, call.precondition)),

    'DELETE /namespaces/:namespace/grants/:id': async (call) =>
      present(call, await removeGrant(deps, call.params.namespace, call.params.id, call.precondition)),

    'GET /namespaces/:namespace/secrets': async ({ params }) => ({
      secrets: await listSecrets(store, params.namespace),
    }),

    'PUT /namespaces/:namespace/secrets/:name': async ({ params, body, precondition, tag, trail }) => {
      const secret = await setSecret(store, vault, params, body.value, precondition);
      trail.made({ version: secret.version });
      tag(secretTag(secret));
      return secret;
    },

    'DELETE /namespaces/:namespace/secrets/:name': async ({ params, precondition }) => {
      await deleteSecret(store, params, precondition);
      return { message: `The secret "${params.name}" is deleted. Hosts keep it until an apply no longer reads it.` };
    },
  };
}
