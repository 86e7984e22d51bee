import Type, { type Static } from 'typebox';
import { areKeyOptions, isAuthority, parseKeyLine } from '../ssh-key-line.ts';
import { account, fields, label, oneOrMore, presence } from './fields.ts';
import { defineResourceType } from './resource-type.ts';

const authorizedKeyFields = fields({
  state: presence,
  user: account('The user who is let in. Their home folder must exist.'),
  key: Type.String({
    description: 'One public key, as in a .pub file. The same key with another comment counts as this one.',
  }),
  options: Type.Optional(
    oneOrMore(
      Type.String(),
      'Options as sshd reads them, such as `restrict` or `command="uptime"`. An empty list removes all. With `cert-authority` it is another line than the plain key, also for `state: absent`.',
    ),
  ),
});

export type AuthorizedKeySpec = Static<typeof authorizedKeyFields>;

export const authorizedKey = defineResourceType({
  type: 'authorized_key',
  summary:
    "One key in a user's ~/.ssh/authorized_keys. Other keys are left alone. The folder and the file are made if " +
    'missing, for that user alone. A revert puts back only this key, as it was.',
  name: label(),
  fields: authorizedKeyFields,
  problems(_name, { key, options = [] }) {
    const parsed = /[\0\r]/.test(key.trim()) ? undefined : parseKeyLine(key);
    if (!parsed) return ['needs one public key in "key", such as "ssh-ed25519 AAAA… comment".'];
    if (parsed.options !== '') return ['has options before its key. Move them to "options".'];
    return options.every(areKeyOptions)
      ? []
      : ['has an option that sshd can\'t read. Put values in double quotes, on one line: command="uptime -p".'];
  },
  claims(_name, { user, key, options, state = 'present' }) {
    const kind = isAuthority(options?.join(',') ?? '') ? 'certificate authority' : 'key';
    const thing = `the ${kind} …${parseKeyLine(key)?.body.slice(-32)} of ${user}`;
    const claim = { key: thing, value: state };
    return options && state === 'present'
      ? [claim, { key: `the options of ${thing}`, value: options.join(',') }]
      : [claim];
  },
});
