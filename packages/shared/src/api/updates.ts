import Type, { type Static } from 'typebox';
import { Count } from '../protocol/scalars.ts';
import { PendingUpdate } from '../protocol/updates.ts';
import { flag, optionalText, Timestamp } from './route.ts';

/** A member is absent while it is unknown. */
export const UpdateSummary = Type.Object({
  count: Type.Optional(Count),
  security: Type.Optional(Count),
  /** The date of the host's newest security list, or else of any package list. Later updates are not counted. */
  listsDate: Type.Optional(Timestamp),
  rebootRequired: Type.Optional(Type.Boolean()),
});
export type UpdateSummary = Static<typeof UpdateSummary>;

export const UpdateDetail = Type.Object({
  ...UpdateSummary.properties,
  packages: Type.Array(PendingUpdate, { description: 'The first ones, with security updates ahead.' }),
  updatesReason: optionalText('Why a count is unknown.'),
  rebootReason: optionalText('Why a reboot is required, or why that is unknown.'),
});
export type UpdateDetail = Static<typeof UpdateDetail>;

export const updateFilters = {
  updates: flag('Hosts that have pending updates, or those that have none.'),
  'security-updates': flag('Hosts that have pending security updates, or those that have none.'),
  'reboot-required': flag('Hosts that say that they need a reboot, or those that say that they need none.'),
};
export type UpdateFilter = Partial<Record<keyof typeof updateFilters, boolean>>;
