// What a host says of its pending updates. These are not facts, so a new update recompiles nothing and starts no rollout.
import Type, { type Static } from 'typebox';
import { limits } from '../limits.ts';
import { Count, Time } from './scalars.ts';

const Word = Type.String({ maxLength: limits.updateWordChars });
const Reason = Type.String({ maxLength: limits.updateReasonChars });

export const PendingUpdate = Type.Object({ name: Word, installed: Word, candidate: Word, security: Type.Boolean() });
export type PendingUpdate = Static<typeof PendingUpdate>;

/** Whatever the host could not find out is left out, and the reason beside it says why. */
export const UpdatesReport = Type.Object({
  count: Type.Optional(Count),
  security: Type.Optional(Count),
  updatesReason: Type.Optional(Reason),
  /** The date of its newest security list, or else of its newest package list. */
  listsDate: Type.Optional(Time),
  /** The first ones, with security updates ahead. */
  packages: Type.Optional(Type.Array(PendingUpdate, { maxItems: limits.reportedUpdates })),
  rebootRequired: Type.Optional(Type.Boolean()),
  /** Also why a reboot is required. */
  rebootReason: Type.Optional(Reason),
});
export type UpdatesReport = Static<typeof UpdatesReport>;
