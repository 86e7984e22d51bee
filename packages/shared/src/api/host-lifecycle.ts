// Renaming hosts, removing many, and decommissioning them. docs/hosts.md explains each.
import Type, { type Static } from 'typebox';
import { limits } from '../limits.ts';
import { HostName, Id, Labels } from '../protocol/scalars.ts';
import { duration } from '../resources/fields.ts';
import { HostFilter } from './hosts.ts';
import { flag, input, nextCursor, paging, type Route, Timestamp } from './route.ts';

const enrolment = Type.String({ description: 'Tells this machine from any other that has had, or takes, its name.' });

export const RemovalChoice = input({
  hosts: Type.Optional(Type.Array(HostName, { minItems: 1, description: 'Each must exist.' })),
  label: HostFilter.properties.label,
  offlineFor: Type.Optional(duration('Away for at least this long. Outages of the server do not count.')),
});
export type RemovalChoice = Static<typeof RemovalChoice>;

export const RemovableHost = Type.Object({
  name: Type.String(),
  enrolment,
  connected: Type.Boolean(),
  /** When it last connected or disconnected. */
  since: Type.Optional(Timestamp),
  labels: Labels,
  agentVersion: Type.String(),
  /** False for an agent that is too old for it. */
  canDecommission: Type.Boolean(),
});
export type RemovableHost = Static<typeof RemovableHost>;

export const RemovalRequest = input({
  hosts: Type.Array(input({ name: HostName, enrolment: Id }), { minItems: 1, maxItems: limits.removedHosts }),
  offlineFor: Type.Optional(duration('Leave a host that has not been away this long, as when it has come back since.')),
  decommission: flag('Also have each agent stop, and wipe its key, journal and secrets.'),
});
export type RemovalRequest = Static<typeof RemovalRequest>;

export const Removal = Type.Object({
  removed: Type.Array(Type.String()),
  skipped: Type.Array(Type.Object({ name: Type.String(), reason: Type.String() })),
  /** Removed hosts whose agent is too old to be decommissioned, and goes on enforcing. */
  unable: Type.Array(Type.String()),
});
export type Removal = Static<typeof Removal>;

export const Decommission = Type.Object({
  host: Type.String(),
  enrolment,
  /** `confirmed`: the agent has said that it wiped its state. `unable`: it is too old for that. */
  status: Type.Enum(['waiting', 'confirmed', 'unable']),
  by: Type.String(),
  orderedAt: Timestamp,
  confirmedAt: Type.Optional(Timestamp),
});
export type Decommission = Static<typeof Decommission>;

const inPolicy = { namespace: Type.String(), policy: Type.String() };
const ofResource = { ...inPolicy, resource: Type.String() };

export const Renaming = Type.Object({
  from: Type.String(),
  to: Type.String(),
  policies: Type.Array(
    Type.Object({
      ...inPolicy,
      /** `changed`: it renders differently. `fails`: it doesn't compile, and keeps what it has. */
      change: Type.Enum(['gained', 'lost', 'changed', 'fails']),
      message: Type.Optional(Type.String()),
    }),
  ),
  resources: Type.Array(
    Type.Object({
      ...ofResource,
      /**
       * `unmanaged`: it stays on the machine as it is. `purged`: it leaves the catalog, and a folder with `purge` deletes it.
       * `remembered`: a run-once command has the name in it, and counts as run. `held`: such a command is put on hold.
       */
      change: Type.Enum(['added', 'changed', 'unmanaged', 'purged', 'remembered', 'held']),
    }),
  ),
  /** The namespaces that had the host by its old name, and are granted the new one. */
  grants: Type.Array(Type.String()),
  /** Send it as `confirm`, so that the rename is refused if it would do anything else by then. */
  digest: Type.String(),
});
export type Renaming = Static<typeof Renaming>;

export const hostLifecycleRoutes = {
  'POST /hosts/:host/rename': {
    summary: 'Give a host a new name. It keeps its key, history, store, holds and labels, and nothing is reverted.',
    role: 'admin',
    fleetWide: true,
    body: input({
      name: HostName,
      preview: flag('Only say what would change.'),
      confirm: Type.Optional(Type.String({ maxLength: 64, description: 'The `digest` of a preview.' })),
    }),
    reply: Renaming,
  },
  'POST /removals/preview': {
    summary: 'List the hosts that fit every field of the body, for a removal. It changes nothing.',
    role: 'admin',
    fleetWide: true,
    body: RemovalChoice,
    reply: Type.Object({ hosts: Type.Array(RemovableHost) }),
  },
  'POST /removals': {
    summary:
      'Remove hosts of a preview, and revoke their keys. One that has been replaced or renamed since is skipped.',
    role: 'admin',
    fleetWide: true,
    body: RemovalRequest,
    reply: Removal,
  },
  'GET /decommissions': {
    summary: 'List the hosts that were told to decommission, by name, and whether they have confirmed.',
    role: 'viewer',
    fleetWide: true,
    query: input({ confirmed: flag('Only those that have confirmed, or only the others.'), ...paging }),
    reply: Type.Object({ decommissions: Type.Array(Decommission), nextCursor }),
  },
} satisfies Record<string, Route>;
