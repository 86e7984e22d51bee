import { type Operator, operatorOf } from './operator.ts';

/** An operator with a new API token. `terms` are those of POST /tokens. */
export async function withToken(
  maker: Operator,
  terms: { role: string; namespaces?: string[]; [more: string]: unknown },
) {
  const { token, id } = await maker.api.call('POST /tokens', terms);
  return { ...operatorOf({ ...maker.config, token }, terms.namespaces?.[0]), id };
}

/** A namespace with the hosts that have the label `NAME=yes`, and an admin who is limited to it. */
export async function createTeam(admin: Operator, name: string) {
  const { grants } = await admin.api.call('POST /namespaces', { name, grants: [{ labels: { [name]: 'yes' } }] });
  return {
    ...(await withToken(admin, { name: `${name}-admin`, role: 'admin', namespaces: [name] })),
    grant: grants[0].id,
  };
}
