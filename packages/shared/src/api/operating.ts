import Type, { type Static } from 'typebox';
import { Count, Name } from '../protocol/scalars.ts';
import { Done, input, type Route, Timestamp } from './route.ts';

export const WebhookTopic = Type.Enum(['failure', 'drift', 'rollout', 'run']);
export type WebhookTopic = Static<typeof WebhookTopic>;

export const WebhookRequest = input({
  name: Name,
  url: Type.String({ maxLength: 2048, description: 'An http or https address. It is stored encrypted.' }),
  topics: Type.Optional(Type.Array(WebhookTopic, { minItems: 1, uniqueItems: true, description: 'Default: all.' })),
  namespace: Type.Optional(Name),
});
export type WebhookRequest = Static<typeof WebhookRequest>;

export const WebhookEntry = Type.Object({
  name: Type.String(),
  /** Only the start of the address, because the rest is often a secret. */
  origin: Type.String(),
  topics: Type.Array(WebhookTopic),
  namespace: Type.Optional(Type.String()),
  deliveredAt: Type.Optional(Timestamp),
  /** Tries in a row that failed, and why the last one did. */
  failures: Count,
  error: Type.Optional(Type.String()),
  /** Events that were dropped undelivered. */
  dropped: Count,
});
export type WebhookEntry = Static<typeof WebhookEntry>;

/** How many of each kind were removed. */
export const Pruned = Type.Record(Type.String(), Count);
export type Pruned = Static<typeof Pruned>;

const forAdmins = { role: 'admin', fleetWide: true } as const;

export const operatingRoutes = {
  'POST /backups': {
    summary: 'Download a backup: the store as of one moment, the CA and the master key.',
    ...forAdmins,
    duringFaults: 'audit-later',
    reply: Type.String({ contentMediaType: 'application/gzip' }),
    streams: 'application/gzip',
  },
  'POST /prune': {
    summary: 'Run a pass of retention now.',
    ...forAdmins,
    duringFaults: 'audit-later',
    reply: Type.Object({ pruned: Pruned }),
  },
  'POST /webhooks': {
    summary: 'Send events to an address from now on. The secret that signs them is shown only once.',
    ...forAdmins,
    body: WebhookRequest,
    secret: true,
    reply: Type.Object({ ...WebhookEntry.properties, secret: Type.String() }),
  },
  'GET /webhooks': {
    summary: 'List the webhooks, and how their deliveries stand.',
    ...forAdmins,
    reply: Type.Object({ webhooks: Type.Array(WebhookEntry) }),
  },
  'DELETE /webhooks/:name': { summary: 'Delete a webhook.', ...forAdmins, reply: Done },
} satisfies Record<string, Route>;
