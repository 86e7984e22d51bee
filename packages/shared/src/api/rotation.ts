import Type, { type Static } from 'typebox';
import { Count } from '../protocol/scalars.ts';
import { Done, flag, input, type Route, Timestamp } from './route.ts';

/** `published`: hosts are given the next CA. `switched`: servers use it, and the old one is still trusted. */
export const RotationStage = Type.Enum(['steady', 'published', 'switched']);
export type RotationStage = Static<typeof RotationStage>;

export const AuthorityStatus = Type.Object({
  stage: RotationStage,
  /** Oldest first. */
  authorities: Type.Array(Type.Object({ fingerprint: Type.String(), expiresAt: Timestamp, inUse: Type.Boolean() })),
  hosts: Count,
  /** Hosts that don't have the newest CA yet, or that it has not signed. */
  behind: Type.Array(Type.Object({ name: Type.String(), connected: Type.Boolean() })),
  /** Hosts that are to replace their key, for any reason, and have not yet. */
  keysDue: Count,
  /** What the operator should do after the step that was just taken. */
  warnings: Type.Array(Type.String()),
});
export type AuthorityStatus = Static<typeof AuthorityStatus>;

const forAdmins = { role: 'admin', fleetWide: true } as const;
const onAuthority = { ...forAdmins, reply: AuthorityStatus } as const;
const forceable = input({ force: flag('Go on although hosts are behind. They may have to enrol again.') });

export const rotationRoutes = {
  'GET /authority': { summary: "Show the fleet's CA, and how far its rotation is.", ...onAuthority },
  'POST /authority/publish': { summary: 'Make the next CA, give it to the hosts, and sign them anew.', ...onAuthority },
  'POST /authority/switch': {
    summary: "Let the next CA sign the servers' certificates.",
    body: forceable,
    ...onAuthority,
  },
  'POST /authority/retire': {
    summary: 'Stop trusting the old CA, and delete its key.',
    body: forceable,
    ...onAuthority,
  },
  'POST /authority/undo': { summary: 'Take back the switch, or else the publishing.', ...onAuthority },
  'POST /hosts/:host/rekey': {
    summary: 'Have a host replace its key, now or when it is back.',
    ...forAdmins,
    reply: Done,
  },
  'POST /rekey': { summary: 'Have every host replace its key.', ...forAdmins, reply: Done },
} satisfies Record<string, Route>;
