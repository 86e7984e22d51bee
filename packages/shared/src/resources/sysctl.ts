import Type, { type Static } from 'typebox';
import { fieldClaims } from './claims.ts';
import { fields, presence } from './fields.ts';
import { defineResourceType } from './resource-type.ts';
import { sysctlPath, sysctlValue } from './system-names.ts';

const sysctlFields = fields({
  state: presence,
  value: Type.Optional(
    Type.String({
      pattern: '^[^\\0\\n\\r]*$',
      maxLength: 4000,
      description: 'The value, as the kernel prints it. Spaces and tabs are alike.',
      'x-expected': 'one line of text',
    }),
  ),
  persist: Type.Optional(Type.Boolean({ description: 'Whether it is also set at boot. Default: true.' })),
});

export type SysctlSpec = Static<typeof sysctlFields>;

export const sysctl = defineResourceType({
  type: 'sysctl',
  summary:
    'A kernel parameter, set now and in /etc/sysctl.d/99-trueup.conf. `state: absent` removes it from that file, ' +
    'and the kernel keeps its value until the next boot.',
  name: Type.String({
    pattern: '^[a-z0-9]+([./][A-Za-z0-9_:@+-]+)+$',
    maxLength: 256,
    description: 'The key. Write a dot inside one part as a slash: `net.ipv4.conf.eth0/100.rp_filter`.',
    'x-expected': 'a key such as net.ipv4.ip_forward',
  }),
  fields: sysctlFields,
  problems: (_name, { state, value }) => (state !== 'absent' && value === undefined ? ['needs "value".'] : []),
  claims(name, { state = 'present', value = '', persist = true }) {
    const wanted = state === 'absent' ? { state } : { state, value: sysctlValue(value), persist };
    return fieldClaims(`/proc/sys/${sysctlPath(name)}`, wanted);
  },
});
