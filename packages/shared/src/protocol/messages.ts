// The protocol between an agent and a server: JSON messages over one WebSocket. The server sends `challenge`, the agent
// signs it in `hello`, and `welcome` opens the session. From then on the agent sends `pull` and gets a `catalog`
// (catalog.ts), and reports in a `checkpoint` (report.ts), which the server answers with `ack`. Unknown fields are
// allowed everywhere, so that either side can be newer. docs/protocol.md has the rules.
import Type, { type Static } from 'typebox';
import { limits } from '../limits.ts';
import { Catalog, CatalogRef } from './catalog.ts';
import { Checkpoint, Preview } from './report.ts';
import { RunOrder, RunReport } from './runs.ts';
import { Count, Digest, HostName, Id, Message, Name, Time } from './scalars.ts';

const message = <Kind extends string, Properties extends Type.TProperties>(type: Kind, properties: Properties) =>
  Type.Object({ type: Type.Literal(type), ...properties });

/** How to reach and recognise the servers. The agent stores it, and uses it for its next connection. */
export const Trust = Type.Object({
  urls: Type.Array(Type.String()),
  /** PEM certificates. Empty when the system's own authorities vouch for the server. */
  ca: Type.String(),
});
export type Trust = Static<typeof Trust>;

const Refusal = message('refusal', {
  /**
   * From the server: malformed, oversized, unknown-message, unexpected, unsupported-protocol, unauthenticated,
   * revoked, clone, replaced, rate-limited, busy, renamed, decommissioned.
   * From the agent: malformed, unknown-message, unexpected, preview-failed.
   */
  code: Name,
  message: Message,
  /** The id of the preview that is refused. */
  request: Type.Optional(Id),
  retryAfterMs: Type.Optional(Count),
  /** With `decommissioned`: what the agent sends to confirm, once it has no key left to prove itself with. */
  receipt: Type.Optional(Type.String({ maxLength: 256 })),
});

export const agentMessages = {
  hello: message('hello', {
    protocols: Type.Array(Count, { maxItems: 64 }),
    /** What the CA signed at enrolment. */
    credential: Type.String({ maxLength: 16_384 }),
    /** `signChallenge` over the nonce of this connection's `challenge`. */
    signature: Type.String({ maxLength: 256 }),
    /** Random for each agent process. */
    process: Id,
    /** The highest epoch that the agent has seen. */
    epoch: Type.Integer({ minimum: 0, maximum: 2 ** 48 }),
    catalog: Type.Optional(CatalogRef),
    /** Resource types and their versions. `custom` stands for the custom provider protocol. */
    types: Type.Record(Type.String(), Count, { maxProperties: 256 }),
    version: Type.String({ maxLength: 64 }),
    /** What it can do that an agent of 0.1.0 can't: `runs`, `decommission`. A server asks nothing else of it. */
    features: Type.Optional(Type.Array(Name, { maxItems: 64 })),
    /** The SHA-256 of the canonical JSON of the agent's stored `Trust`. */
    trustDigest: Digest,
    /** The fingerprints of the first authorities in that trust. */
    authorities: Type.Optional(Type.Array(Digest, { maxItems: 64 })),
  }),
  /** Answered with `catalog` if there is a newer one that this host may have, else with `heartbeat`. */
  pull: message('pull', { held: Type.Optional(CatalogRef) }),
  fetch: message('fetch', { digests: Type.Array(Digest, { maxItems: 10_000 }) }),
  checkpoint: Checkpoint,
  /**
   * Answered with `runs`. `journal` is random, and lasts as long as the agent's memory of what it has run. `held` are
   * the runs that it has taken, and whose results no server has acknowledged.
   */
  'pull-runs': message('pull-runs', { journal: Id, held: Type.Array(Id, { maxItems: limits.runsPerHost }) }),
  /** A final one is answered with `run-ack`, and is repeated on each connection until then. */
  'run-report': message('run-report', { report: RunReport }),
  heartbeat: message('heartbeat', {}),
  alive: message('alive', { request: Id }),
  previewed: message('previewed', { request: Id, preview: Preview }),
  /** Answers `rekey` in a welcome or a heartbeat. The old key works until the new one has been used in a `hello`. */
  rekey: message('rekey', { publicKey: Type.String({ maxLength: 256 }) }),
  refusal: Refusal,
};

export const serverMessages = {
  challenge: message('challenge', { nonce: Id }),
  welcome: message('welcome', {
    protocol: Count,
    epoch: Count,
    connection: Id,
    /** Each side sends something this often, and hangs up after two of them in silence. */
    heartbeatMs: Count,
    /** The server's time, by which the catalog's holds expire. */
    now: Time,
    /** The host's present name. After a rename or a restore, its credential may have another. */
    name: Type.Optional(HostName),
    /** The bearer token for this connection's downloads. */
    downloadToken: Type.String(),
    /** The host has a catalog that the store never issued. It gets no other until an operator resyncs it. */
    ahead: Type.Boolean(),
    /** Run-once commands that the server remembers. */
    ranOnce: Type.Array(Type.Object({ once: Digest, outcome: Type.Enum(['succeeded', 'unknown']) })),
    /** The SHA-256 of the canonical JSON of the packages that the server has stored. */
    packagesDigest: Type.Optional(Digest),
    /** Present when it differs from the `trustDigest` in `hello`. */
    trust: Type.Optional(Trust),
    /** Asks the agent to send `rekey`, because its key is old or a newer CA must sign it. */
    rekey: Type.Optional(Type.Boolean()),
    /** A run has an order or a cancel for this host, or waits for its result. */
    runs: Type.Optional(Type.Boolean()),
  }),
  /** A hint that a newer catalog exists. It may be lost, so heartbeats repeat the version. */
  changed: message('changed', { version: Count }),
  /** `bodies` are small policies that the host seems to lack, which saves it a `fetch`. */
  catalog: message('catalog', { catalog: Catalog, bodies: Type.Optional(Type.Array(Type.String())) }),
  /** Bodies of rendered policies. A large answer comes in several messages. `missing` ones call for a new pull. */
  policies: message('policies', { bodies: Type.Array(Type.String()), missing: Type.Array(Digest) }),
  /** `stale`: reconnect. `duplicate`: as good as `accept`. `gap`: send a full checkpoint. */
  ack: message('ack', {
    epoch: Count,
    connection: Id,
    seq: Count,
    verdict: Type.Enum(['accept', 'stale', 'duplicate', 'gap']),
    /** The id of the reboot that the checkpoint announced, if it may go ahead. */
    reboot: Type.Optional(Id),
  }),
  /** The newest version that this host may have; 0 if none. `trust` is present when it has changed. */
  heartbeat: message('heartbeat', {
    version: Count,
    trust: Type.Optional(Trust),
    rekey: Type.Optional(Type.Boolean()),
    /** As in `welcome`. */
    runs: Type.Optional(Type.Boolean()),
  }),
  /** A hint to send `pull-runs`. It may be lost, so heartbeats repeat it. */
  'runs-changed': message('runs-changed', {}),
  /** The orders that the pull didn't name as `held`, and those of its `held` runs that are to stop. */
  runs: message('runs', { orders: Type.Array(RunOrder), cancel: Type.Array(Id) }),
  /** The result is durable, or no run wants it. */
  'run-ack': message('run-ack', { run: Id }),
  probe: message('probe', { request: Id }),
  /** Asks what a candidate catalog for one namespace would change. It carries the bodies that the host's catalog lacks, but no blobs. */
  preview: message('preview', {
    request: Id,
    namespace: Name,
    policies: Type.Array(Type.Object({ policy: Name, digest: Digest })),
    bodies: Type.Array(Type.String()),
    /** The body of the namespace's manifest, if it would have one, and the catalog's `manifestsSince`. */
    manifest: Type.Optional(Type.String()),
    manifestsSince: Type.Optional(Count),
  }),
  credential: message('credential', { credential: Type.String() }),
  refusal: Refusal,
};

type Shapes<Schemas extends Record<string, Type.TSchema>> = { [Kind in keyof Schemas]: Static<Schemas[Kind]> };

export type AgentMessages = Shapes<typeof agentMessages>;
export type AgentMessage = AgentMessages[keyof AgentMessages];
export type ServerMessages = Shapes<typeof serverMessages>;
export type ServerMessage = ServerMessages[keyof ServerMessages];

export const EnrolRequest = Type.Object({
  /** The secret of a join token. */
  secret: Type.String({ maxLength: 256 }),
  name: HostName,
  publicKey: Type.String({ maxLength: 256 }),
});
export type EnrolRequest = Static<typeof EnrolRequest>;

export const DecommissionReceipt = Type.Object({ receipt: Type.String({ maxLength: 256 }) });
export type DecommissionReceipt = Static<typeof DecommissionReceipt>;

export const EnrolReply = Type.Object({
  credential: Type.String(),
  trust: Trust,
  /** The host is to change nothing until it is resumed. */
  paused: Type.Optional(Type.Boolean()),
});
export type EnrolReply = Static<typeof EnrolReply>;
