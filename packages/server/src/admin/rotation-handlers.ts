import type { AuthorityStatus, rotationRoutes } from '@trueup/shared/api/rotation';
import { hostTag } from '../hosts/host-admin.ts';
import type { Rotator } from '../trust/rotation.ts';
import {
  authorityTag,
  describeAuthority,
  type RotationStep,
  requestNewKeys,
  rotateAuthority,
} from '../trust/rotation.ts';
import type { Call, Handlers } from './call.ts';

type AuthorityCall = Pick<Call<'GET /authority'>, 'precondition' | 'tag'>;

function present({ authority }: Rotator, { tag }: AuthorityCall, status: AuthorityStatus): AuthorityStatus {
  tag(authorityTag(authority.byUse));
  return status;
}

async function take(
  rotator: Rotator,
  call: AuthorityCall,
  step: RotationStep,
  force?: boolean,
): Promise<AuthorityStatus> {
  return present(rotator, call, await rotateAuthority(rotator, step, { force, precondition: call.precondition }));
}

export const rotationHandlers = (rotator: Rotator): Handlers<keyof typeof rotationRoutes> => ({
  'GET /authority': async (call) => present(rotator, call, await describeAuthority(rotator)),
  'POST /authority/publish': (call) => take(rotator, call, 'publish'),
  'POST /authority/switch': (call) => take(rotator, call, 'switch', call.body.force),
  'POST /authority/retire': (call) => take(rotator, call, 'retire', call.body.force),
  'POST /authority/undo': (call) => take(rotator, call, 'undo'),

  'POST /hosts/:host/rekey': async ({ params, precondition }) => {
    await requestNewKeys(rotator.store, { name: params.host, check: (host) => precondition(hostTag(host)) });
    return { message: `${params.host} replaces its key at its next heartbeat, or when it is back.` };
  },

  'POST /rekey': async ({ precondition }) => {
    precondition(undefined);
    await requestNewKeys(rotator.store);
    return { message: 'Each host replaces its key at its next heartbeat, or when it is back. See "trueup ca status".' };
  },
});
