import type { AuthorityStatus, rotationRoutes } from '@trueup/shared/api/rotation';
import { hostTag } from '../hosts/host-admin.ts';
import {
  authorityTag,
  describeAuthority,
  type RotationDeps,
  type RotationStep,
  requestNewKeys,
  rotateAuthority,
} from '../trust/rotation.ts';
import type { Call, Handlers } from './call.ts';

type AuthorityCall = Pick<Call<'GET /authority'>, 'precondition' | 'tag'>;

export function rotationHandlers(deps: RotationDeps): Handlers<keyof typeof rotationRoutes> {
  const present = ({ tag }: AuthorityCall, status: AuthorityStatus): AuthorityStatus => {
    tag(authorityTag(deps.authority.byUse));
    return status;
  };
  const take = async (call: AuthorityCall, step: RotationStep, force?: boolean): Promise<AuthorityStatus> =>
    present(call, await rotateAuthority(deps, step, { force, precondition: call.precondition }));
  return {
    'GET /authority': async (call) => present(call, await describeAuthority(deps)),
    'POST /authority/publish': (call) => take(call, 'publish'),
    'POST /authority/switch': (call) => take(call, 'switch', call.body.force),
    'POST /authority/retire': (call) => take(call, 'retire', call.body.force),
    'POST /authority/undo': (call) => take(call, 'undo'),

    'POST /hosts/:host/rekey': async ({ params, precondition }) => {
      await requestNewKeys(deps.store, { name: params.host, check: (host) => precondition(hostTag(host)) });
      return { message: `${params.host} replaces its key at its next heartbeat, or when it is back.` };
    },

    'POST /rekey': async ({ precondition }) => {
      precondition(undefined);
      await requestNewKeys(deps.store);
      return {
        message: 'Each host replaces its key at its next heartbeat, or when it is back. See "trueup ca status".',
      };
    },
  };
}
