import Type, { type Static } from 'typebox';
import { limits } from '../limits.ts';
import { Count, Labels, Name } from '../protocol/scalars.ts';
import { LabelValue } from './hosts.ts';
import { Done, input, type Route, Timestamp } from './route.ts';

/** Selects the hosts that have all of the labels, and whose name fits the pattern if there is one. */
export const GrantRequest = input({
  labels: Type.Optional(Type.Record(Type.String(), LabelValue, { propertyNames: Name, maxProperties: limits.labels })),
  name: Type.Optional(Type.String({ pattern: '^[!-~]{1,256}$', description: 'A name, a glob or a range.' })),
});
export type GrantRequest = Static<typeof GrantRequest>;

export const NamespaceEntry = Type.Object({
  name: Type.String(),
  /** The last completed revision; 0 if none. */
  revision: Count,
  /** How many hosts it reaches. `default` reaches all, with no grant. */
  hosts: Count,
  grants: Type.Array(Type.Object({ id: Type.String(), labels: Labels, name: Type.Optional(Type.String()) })),
});
export type NamespaceEntry = Static<typeof NamespaceEntry>;

export const SecretEntry = Type.Object({
  name: Type.String(),
  version: Count,
  /** The version in the last completed revision; 0 if none. A newer one goes out with the next apply. */
  appliedVersion: Count,
  updatedAt: Timestamp,
});
export type SecretEntry = Static<typeof SecretEntry>;

export const namespaceRoutes = {
  'GET /namespaces': {
    summary: 'List the namespaces that this token reaches.',
    role: 'viewer',
    reply: Type.Object({ namespaces: Type.Array(NamespaceEntry) }),
  },
  'POST /namespaces': {
    summary: 'Make a namespace. It reaches only the hosts that are granted to it.',
    role: 'admin',
    fleetWide: true,
    body: input({ name: Name, grants: Type.Optional(Type.Array(GrantRequest, { maxItems: limits.grants })) }),
    reply: NamespaceEntry,
  },
  'POST /namespaces/:namespace/grants': {
    summary: 'Give hosts to a namespace, now and as they join. Its operators are then root on them.',
    role: 'admin',
    fleetWide: true,
    body: GrantRequest,
    reply: NamespaceEntry,
  },
  'DELETE /namespaces/:namespace/grants/:id': {
    summary: "Take a grant away. The namespace's policies leave the hosts that no other grant covers.",
    role: 'admin',
    fleetWide: true,
    reply: NamespaceEntry,
  },
  'GET /namespaces/:namespace/secrets': {
    summary: 'List secrets. No route shows a value.',
    role: 'viewer',
    reply: Type.Object({ secrets: Type.Array(SecretEntry) }),
  },
  'PUT /namespaces/:namespace/secrets/:name': {
    summary: 'Store a new version of a secret. It goes out with the next apply.',
    role: 'operator',
    body: input({ value: Type.String({ minLength: 1, maxLength: limits.secretChars }) }),
    secret: true,
    reply: SecretEntry,
  },
  'DELETE /namespaces/:namespace/secrets/:name': {
    summary: 'Keep a secret from later applies. Revisions that have it keep it, so that they can be rolled back to.',
    role: 'operator',
    reply: Done,
  },
} satisfies Record<string, Route>;
