import Type, { type Static } from 'typebox';
import { contentClaim, fieldClaims, kindClaim } from './claims.ts';
import { duration, fields } from './fields.ts';
import { defineResourceType } from './resource-type.ts';
import { isTemplateUnit, unitName, unitPath } from './system-names.ts';

const serviceFields = fields({
  state: Type.Optional(
    Type.Enum(['running', 'stopped', 'absent'], {
      description:
        '`stopped` also stops the sockets, timers and path units that trigger it. `absent` stops and disables it, and ' +
        'removes its file from /etc/systemd/system. Default: left alone.',
    }),
  ),
  enabled: Type.Optional(
    Type.Boolean({
      description:
        'Whether it starts at boot. A unit with nothing to enable, such as a static one, is left as it is. `false` also ' +
        'disables the units that trigger it.',
    }),
  ),
  masked: Type.Optional(
    Type.Boolean({ description: 'Whether nothing may start it. Masking an alias masks only that name.' }),
  ),
  unit: Type.Optional(
    Type.String({
      pattern: '\\S',
      description: 'The text of its file in /etc/systemd/system. A change restarts it, if it is running.',
      'x-expected': 'the text of a unit file',
    }),
  ),
  reload: Type.Optional(
    Type.Boolean({
      description:
        'When notified, reload it if it can be, instead of restarting. A `package` that notifies always restarts it, and ' +
        'so does its unit file, a drop-in or its EnvironmentFile.',
    }),
  ),
  settle: Type.Optional(duration('How long it must stay up after a start, restart or reload. Default: 3s.')),
});

export type RelatedState = { state?: 'running' | 'stopped'; enabled?: boolean };

export type ServiceSpec = Omit<Static<typeof serviceFields>, 'unit'> & {
  /** A revert gives null to remove a file that overrode the vendor's. */
  unit?: string | null;
  /** In a revert: the unit that was changed. By then the name may be the alias of another, or of none. */
  id?: string;
  /** In a revert: the target of the link that was at the name's path in /etc/systemd/system. */
  link?: string;
  /** In a revert: how the units that trigger or enable it were. */
  related?: Record<string, RelatedState>;
};

export const service = defineResourceType({
  type: 'service',
  summary:
    'A systemd unit. A notification restarts it. One that is not running is started only by `state: running`, ' +
    'and then just once.',
  name: Type.String({
    pattern: '^[A-Za-z0-9_][A-Za-z0-9:_.\\\\-]*(@[A-Za-z0-9:_.@\\\\-]*)?$',
    maxLength: 240,
    description: 'The unit. Without a suffix such as `.timer`, it is a `.service`.',
    'x-expected': 'a unit name such as nginx, backup.timer or getty@tty1',
  }),
  fields: serviceFields,
  problems(name, { state, enabled, masked, unit }) {
    if (masked && (state === 'running' || enabled || unit !== undefined)) {
      return ['is masked, so it can\'t be running or enabled, or have a "unit".'];
    }
    if (state === 'absent' && (enabled || masked || unit !== undefined)) {
      return ['is absent, so it can\'t be enabled or masked, or have a "unit".'];
    }
    if (isTemplateUnit(unitName(name)) && (state === 'running' || state === 'stopped')) {
      return [`is a template, so it can't be ${state}. Name an instance after the "@".`];
    }
    return [];
  },
  claims(name, { state, enabled, masked, unit }) {
    const path = unitPath(unitName(name));
    return [
      ...fieldClaims(`the unit ${unitName(name)}`, { state, enabled: state === 'absent' ? false : enabled, masked }),
      ...(unit === undefined ? [] : [kindClaim(path, 'file'), contentClaim(path, `=${unit}`)]),
      ...(masked ? [kindClaim(path, 'symlink')] : []),
      ...(state === 'absent' ? [kindClaim(path, 'absent')] : []),
    ];
  },
});
