import Type, { type Static } from 'typebox';
import { AnyObject, Count, Labels, Name, ResourceId } from '../protocol/scalars.ts';
import { duration } from '../resources/fields.ts';
import { Blocked, OperationEntry } from './activity.ts';
import { Drain } from './drains.ts';
import { RebootStatus } from './reboots.ts';
import { OpenRollout, RolloutHost } from './rollouts.ts';
import { AnyJson, Done, flag, input, nextCursor, optionalText, paging, type Route, Timestamp } from './route.ts';
import { UpdateDetail, UpdateSummary, updateFilters } from './updates.ts';

export const HostState = Type.Enum([
  'converged',
  'converging',
  'pending',
  'drifted',
  'failed',
  'blocked',
  'paused',
  'ahead',
  'unknown',
]);
export type HostState = Static<typeof HostState>;

const HoldId = Type.String({ minLength: 1, maxLength: 64 });

export const HoldEntry = Type.Object({
  id: HoldId,
  resource: Type.Optional(Type.String()),
  reason: Type.String(),
  until: Timestamp,
  by: Type.String(),
  setOn: Type.Enum(['server', 'host']),
  delivered: Type.Boolean({
    description: 'Whether the host has reported that it has the hold. Until then, it may undo edits.',
  }),
});
export type HoldEntry = Static<typeof HoldEntry>;

export const CommandEntry = Type.Object({
  namespace: Type.String(),
  policy: Type.String(),
  resource: Type.String(),
  /** The site's text, or the name of a system tool. A sensitive resource has none. */
  command: Type.Optional(Type.String()),
  /** When it started, by the server's clock. */
  since: Timestamp,
  /** A rollback or `confirm_within` has taken back what started it, and the host doesn't wait for it. */
  abandoned: Type.Boolean(),
});
export type CommandEntry = Static<typeof CommandEntry>;

export const HostStatus = Type.Object({
  name: Type.String(),
  connected: Type.Boolean(),
  state: HostState,
  catalogVersion: Count,
  appliedVersion: Count,
  labels: Labels,
  holds: Type.Array(HoldEntry),
  endedHolds: Type.Optional(
    Type.Array(HoldEntry, { description: 'Holds that were ended on the server, and that the host still has.' }),
  ),
  /** Why it is in this state, in one sentence. */
  message: Type.Optional(Type.String()),
  /** When it last connected or disconnected. */
  since: Type.Optional(Timestamp),
  /** A duration. It is removed once it has been away that long. */
  ephemeral: Type.Optional(Type.String()),
  /** The commands that it is running, oldest first. Absent when there are none, and while it is offline. */
  running: Type.Optional(Type.Array(CommandEntry)),
  /** Present while it is draining. */
  draining: Type.Optional(Drain),
  /** Present from an undrain until that is complete. */
  undraining: Type.Optional(Drain),
  /** Present from when it asks for a turn to reboot until that turn ends, and while a task reboots it. */
  reboot: Type.Optional(RebootStatus),
  /** With the `package` filter, the installed version. */
  packageVersion: Type.Optional(Type.String()),
  /** Absent until the host has reported its pending updates. */
  updates: Type.Optional(UpdateSummary),
});
export type HostStatus = Static<typeof HostStatus>;

export const HostPolicy = Type.Object({
  namespace: Type.String(),
  policy: Type.String(),
  revision: Count,
  /** converged, converging, pending, drifted, failed or reverted. */
  status: Type.String(),
  message: Type.Optional(Type.String()),
});
export type HostPolicy = Static<typeof HostPolicy>;

export const HostResource = Type.Object({
  namespace: Type.String(),
  policy: Type.String(),
  id: Type.String(),
  version: Count,
  /** 0 when it has never converged, or the host has not said yet. */
  appliedVersion: Count,
  /** converged, converging, pending, skipped, drifted, flapping, failed or unknown. */
  status: Type.String(),
  message: Type.Optional(Type.String()),
  diff: Type.Optional(Type.String()),
});
export type HostResource = Static<typeof HostResource>;

export const HostDetail = Type.Object({
  ...HostStatus.properties,
  enrolledAt: Timestamp,
  agentVersion: Type.String(),
  epoch: Count,
  seq: Count,
  facts: AnyObject,
  updates: Type.Optional(UpdateDetail),
  problems: Type.Array(Type.Object({ code: Type.String(), message: Type.String() })),
  policies: Type.Array(HostPolicy),
  resources: Type.Array(HostResource),
  blocked: Type.Array(Blocked),
  /** The open rollouts that it takes part in, each with its own standing. */
  rollouts: Type.Optional(Type.Array(Type.Object({ ...OpenRollout.properties, host: RolloutHost }))),
  /** The latest ones, newest first. */
  operations: Type.Array(OperationEntry),
});
export type HostDetail = Static<typeof HostDetail>;

const Origin = Type.Object({ layer: Type.String(), place: Type.String(), value: AnyJson });

export const HostExplanation = Type.Object({
  host: Type.String(),
  revision: Count,
  groups: Type.Array(Type.String()),
  values: Type.Array(Type.Object({ key: Type.String(), value: AnyJson, origin: Origin, overrode: Type.Array(Origin) })),
  policies: Type.Array(
    Type.Object({ name: Type.String(), place: Type.String(), applies: Type.Boolean(), reason: Type.String() }),
  ),
  /** Only when the subject is a resource. A sensitive one has no `spec`. */
  resources: Type.Array(
    Type.Object({
      ...HostResource.properties,
      place: Type.Optional(Type.String()),
      sensitive: Type.Boolean(),
      spec: Type.Optional(AnyObject),
      operations: Type.Array(OperationEntry),
    }),
  ),
});
export type HostExplanation = Static<typeof HostExplanation>;

/** A sensitive entry has no `value`. */
export const StoreEntry = Type.Object({
  key: Type.String(),
  value: Type.Optional(AnyJson),
  sensitive: Type.Boolean(),
  updatedAt: Timestamp,
});
export type StoreEntry = Static<typeof StoreEntry>;

export const HostFilter = input({
  state: Type.Optional(Type.Array(HostState)),
  label: Type.Optional(Type.Array(Type.String({ pattern: '^[^=\\0]+=[^\\0]*$' }), { description: 'KEY=VALUE.' })),
  policy: optionalText('Hosts that have this policy: NAME or NAMESPACE/NAME.'),
  namespace: optionalText('Hosts of this namespace, each in the state that it has there.'),
  search: optionalText('Part of a name.'),
  draining: flag('Only hosts that are draining or whose undrain is not complete, or only the others.'),
  connected: flag('Only connected hosts, or only the others.'),
  fact: Type.Optional(Type.Array(Type.String(), { description: 'PATH=VALUE, or PATH for hosts that have it.' })),
  package: optionalText('Hosts that have this package installed.'),
  'older-than': optionalText(
    "With `package`: only where its version is below this one, in the order of the host's package manager. Without an epoch, epochs are ignored.",
  ),
  below: optionalText("As `older-than`, but in dpkg's order on every host."),
  ...updateFilters,
  ...paging,
});
export type HostFilter = Static<typeof HostFilter>;

export const LabelValue = Type.String({ pattern: '^[^\\0-\\x1f]{0,256}$' });

export const hostRoutes = {
  'GET /hosts': {
    summary: 'List hosts in name order.',
    role: 'viewer',
    query: HostFilter,
    reply: Type.Object({
      hosts: Type.Array(HostStatus),
      /** With a filter on packages or updates: hosts that fit the others, but have not reported what it asks about. */
      unreported: Type.Optional(Type.Array(Type.String())),
      nextCursor,
    }),
  },
  'GET /summary': {
    summary: 'Count hosts by state.',
    role: 'viewer',
    reply: Type.Object({
      hosts: Count,
      connected: Count,
      states: Type.Record(Type.String(), Count),
      /** The newest event when this was read. Follow /events from it. */
      lastEvent: Count,
    }),
  },
  'GET /policies': {
    summary: "List the policies of each namespace's current and newest revisions.",
    role: 'viewer',
    reply: Type.Object({ policies: Type.Array(Type.Object({ namespace: Type.String(), policy: Type.String() })) }),
  },
  'GET /hosts/:host': { summary: 'Show a host.', role: 'viewer', reply: HostDetail },
  'DELETE /hosts/:host': {
    summary: 'Remove a host and revoke its key.',
    role: 'admin',
    fleetWide: true,
    reply: Done,
  },
  'PATCH /hosts/:host/labels': {
    summary: 'Set labels. null removes one.',
    role: 'admin',
    fleetWide: true,
    body: Type.Record(Type.String(), Type.Union([Type.Null(), LabelValue]), { propertyNames: Name }),
    reply: HostStatus,
  },
  'POST /hosts/:host/pause': {
    summary: 'Hold a host, or one of its resources, beside any other holds. Drift is still reported.',
    role: 'operator',
    body: input({
      for: duration('How long.'),
      reason: Type.Optional(Type.String({ maxLength: 1000 })),
      resource: Type.Optional(ResourceId),
    }),
    reply: HostStatus,
  },
  'POST /hosts/:host/resume': {
    summary: 'End the holds that were set on the server: all, or those that fit each field of the body.',
    role: 'operator',
    body: input({
      resource: Type.Optional(ResourceId),
      hold: Type.Optional(
        Type.Union([HoldId, Type.Array(HoldId, { minItems: 1 })], {
          description: 'The id of a hold, or several. If one of them is not there, none is ended.',
        }),
      ),
      mine: Type.Optional(Type.Boolean({ description: "Only those that were set under this token's name." })),
    }),
    reply: HostStatus,
  },
  'POST /hosts/:host/retry': {
    summary: 'Try failed, flapping and interrupted resources again now.',
    role: 'operator',
    reply: HostStatus,
  },
  'POST /hosts/:host/end-turn': {
    summary: "End a host's turn to reboot, though it has not come back or converged, so that the next host may reboot.",
    role: 'operator',
    reply: HostStatus,
  },
  'POST /hosts/:host/resync': {
    summary: "Give a host that is ahead this server's catalog.",
    role: 'admin',
    fleetWide: true,
    reply: Type.Object({ resynced: Type.Array(Type.String()) }),
  },
  'POST /resync': {
    summary: 'Resync every known host that is ahead, and let catalogs go out after a restore.',
    role: 'admin',
    fleetWide: true,
    reply: Type.Object({
      resynced: Type.Array(Type.String()),
      /** Hosts that the store doesn't know. They must be resynced by name. */
      unknown: Type.Array(Type.String()),
    }),
  },
  'GET /namespaces/:namespace/hosts/:host/explain': {
    summary: "Say where a host's values and resources came from.",
    role: 'viewer',
    query: input({ subject: optionalText('A data key, a resource id or a policy name.') }),
    reply: HostExplanation,
  },
  'GET /namespaces/:namespace/hosts/:host/store': {
    summary: "List a host's store.",
    role: 'viewer',
    reply: Type.Object({ entries: Type.Array(StoreEntry) }),
  },
  'GET /namespaces/:namespace/hosts/:host/store/:key': {
    summary: 'Read a store value.',
    role: 'viewer',
    reply: StoreEntry,
  },
  'PUT /namespaces/:namespace/hosts/:host/store/:key': {
    summary: 'Set a store value.',
    role: 'operator',
    body: input({ value: AnyJson }),
    reply: StoreEntry,
  },
  'DELETE /namespaces/:namespace/hosts/:host/store/:key': {
    summary: 'Delete a store value.',
    role: 'operator',
    reply: Done,
  },
} satisfies Record<string, Route>;
