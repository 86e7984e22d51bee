import type { AuthorityStatus, rotationRoutes } from '@trueup/shared/api/rotation';
import { hostTag } from '../hosts/host-admin.ts';
import {
  authorityTag,
  describeAuthority,
  type RotationStep,
  requestNewKeys,
  rotateAuthority,
} from '../trust/rotation.ts';
import type { Call, Handlers } from './call.ts';

type AuthorityCall = Pick<Call<'GET /authority'>, 'core' | 'precondition' | 'tag'>;

function present({ core, tag }: AuthorityCall, status: AuthorityStatus): AuthorityStatus {
  tag(authorityTag(core.authority.byUse));
  return status;
}

async function take(call: AuthorityCall, step: RotationStep, force?: boolean): Promise<AuthorityStatus> {
  return present(call, await rotateAuthority(call.core, step, { force, precondition: call.precondition }));
}

export const rotationHandlers: Handlers<keyof typeof rotationRoutes> = {
  'GET /authority': async (call) => present(call, await describeAuthority(call.core)),
  'POST /authority/publish': (call) => take(call, 'publish'),
  'POST /authority/switch': (call) => take(call, 'switch', call.body.force),
  'POST /authority/retire': (call) => take(call, 'retire', call.body.force),
  'POST /authority/undo': (call) => take(call, 'undo'),

  'POST /hosts/:host/rekey': async ({ core, params, precondition }) => {
    await requestNewKeys(core, { name: params.host, check: (host) => precondition(hostTag(host)) });
    return { message: `${params.host} replaces its key at its next heartbeat, or when it is back.` };
  },

  'POST /rekey': async ({ core, precondition }) => {
    precondition(undefined);
    await requestNewKeys(core);
    return { message: 'Each host replaces its key at its next heartbeat, or when it is back. See "trueup ca status".' };
  },
};
