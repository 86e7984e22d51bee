import Type, { type Static } from 'typebox';
import { parseDuration } from '../duration.ts';
import { duration, fields, label } from './fields.ts';
import { defineResourceType } from './resource-type.ts';

const rebootFields = fields({
  on_notify: Type.Optional(Type.Boolean({ description: 'Reboot only when notified.' })),
  only_if_required: Type.Optional(
    Type.Boolean({ description: 'Reboot only if the system says that it needs it, as after a new kernel.' }),
  ),
  timeout: Type.Optional(duration('How long the host may take to come back. Default: 15m.')),
});

export type RebootSpec = Static<typeof rebootFields>;

export const reboot = defineResourceType({
  type: 'reboot',
  summary:
    'A [reboot](reboots.md) of the host. In a policy it needs `on_notify` or `only_if_required`, and hosts take ' +
    'turns. With both, it needs both to hold. Only in a task may it have neither.',
  name: label(),
  fields: rebootFields,
  yieldsToSite: true,
  problems: (_name, { timeout }) =>
    timeout !== undefined && parseDuration(timeout) === 0 ? ['has no time to come back. Give "timeout" more.'] : [],
  policyProblems: ({ on_notify, only_if_required }) =>
    on_notify || only_if_required
      ? []
      : [
          'would reboot every host that ever gets this policy. Give it "on_notify: true" or ' +
            '"only_if_required: true". A reboot with no condition is for tasks only.',
        ],
});
