// A link whose clock, server and enforcer are all in the test's hands, so that a test reads as a transcript.
import type { Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { silentLog } from '@trueup/shared/log';
import type { Catalog, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { generateHostKey } from '@trueup/shared/protocol/host-key';
import { type AgentMessages, agentMessages } from '@trueup/shared/protocol/messages';
import type { Operation, PolicyReport, Preview } from '@trueup/shared/protocol/report';
import { Ajv } from 'ajv';
import type { Enforcer, FetchedPolicy } from '../engine/enforcer.ts';
import type { Identity } from '../identity/identity.ts';
import type { DialListener } from '../transport/transport.ts';
import { Link, type LinkOptions } from './link.ts';

const ajv = new Ajv({ strict: false });
const validators = new Map(Object.entries(agentMessages).map(([type, schema]) => [type, ajv.compile(schema)]));
const settle = () => new Promise((resolve) => setImmediate(resolve));
const hostKey = generateHostKey();

export class SteppedClock implements Clock {
  #time = 0;
  #seed = 1;
  readonly timers = new Set<{ due: number; callback: () => void }>();

  now = () => 1_800_000_000_000 + Math.floor(this.#time);
  elapsed = () => this.#time;
  id = () => `id-${this.#seed}`;

  random() {
    this.#seed = (this.#seed * 48_271) % 2_147_483_647;
    return this.#seed / 2_147_483_647;
  }

  after(ms: number, callback: () => void) {
    const timer = { due: this.#time + Math.max(0, ms), callback };
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  }

  /** Stops early once `until` holds. */
  async advance(ms: number, until = () => false) {
    const end = this.#time + ms;
    for (await settle(); !until(); await settle()) {
      const [next] = [...this.timers].sort((a, b) => a.due - b.due);
      this.#time = Math.min(end, next?.due ?? end);
      if (!next || next.due > end) return;
      this.timers.delete(next);
      next.callback();
    }
  }
}

export class RecordingEnforcer implements Enforcer {
  types = { file: 1 };
  taken: Catalog[] = [];
  policies = new Map<string, RenderedPolicy>();
  reports: PolicyReport[] = [];
  operations: Operation[] = [];
  appliedVersion = 0;
  highestEpoch = 0;
  mark: number | undefined;
  confirmed: number[] = [];
  wasOffline = false;
  hasPulled = false;
  expected: Catalog | undefined;
  #listeners: (() => void)[] = [];

  epoch = () => this.highestEpoch;
  policy = (digest: string) => this.policies.get(digest);
  policyReports = () => this.reports;
  unacknowledged = (limit: number) => this.operations.slice(0, limit);
  awaitingConfirmation = () => this.mark;
  onChange = (listener: () => void) => void this.#listeners.push(listener);
  checkNow = async () => {};
  serverHolds = () => [];
  setHolds = async () => {};
  stop = async () => {};

  async welcomed({ epoch }: { epoch: number }) {
    this.highestEpoch = Math.max(this.highestEpoch, epoch);
  }

  offline() {
    this.wasOffline = true;
  }

  pulled() {
    this.hasPulled = true;
  }

  expect(catalog: Catalog | undefined) {
    this.expected = catalog;
  }

  async take(catalog: Catalog, fetched: FetchedPolicy[]) {
    if (catalog.version <= (this.taken.at(-1)?.version ?? 0)) return false;
    const known = new Map([...this.policies, ...fetched.map(({ digest, policy }) => [digest, policy] as const)]);
    this.policies = new Map(catalog.policies.map(({ digest }) => [digest, known.get(digest) as RenderedPolicy]));
    this.taken.push(catalog);
    this.change({});
    return true;
  }

  agentReport() {
    const held = this.taken.at(-1);
    const catalog = held && { version: held.version, id: held.id };
    return { catalog, appliedVersion: this.appliedVersion, holds: [], problems: [] };
  }

  acknowledge(ids: string[]) {
    const done = new Set(ids);
    this.operations = this.operations.filter(({ id }) => !done.has(id));
  }

  confirm(mark: number) {
    this.confirmed.push(mark);
    if (mark === this.mark) this.change({ mark: undefined });
  }

  async preview(namespace: string, candidate: FetchedPolicy[]): Promise<Preview> {
    const changes = candidate.map(
      ({ policy }) => ({ namespace, policy: policy.name, resource: 'file:/a', action: 'create', diff: '' }) as const,
    );
    return { changes, drift: [], failures: [] };
  }

  change(fields: Partial<RecordingEnforcer>) {
    Object.assign(this, fields);
    for (const listener of this.#listeners) listener();
  }
}

/** The server's end of one connection. */
export class Peer {
  received: AgentMessages[keyof AgentMessages][] = [];
  /** Whatever the agent sent that a server would refuse. */
  invalid: string[] = [];
  closed = false;

  constructor(
    readonly url: string,
    readonly ca: string,
    readonly epoch: number,
    readonly listener: DialListener,
    private readonly clock: SteppedClock,
  ) {}

  hear(text: string) {
    const message = JSON.parse(text);
    if (!validators.get(message.type)?.(message)) this.invalid.push(text);
    this.received.push(message);
  }

  got<Type extends keyof AgentMessages>(type: Type) {
    return this.received.filter((message) => message.type === type) as AgentMessages[Type][];
  }

  async say(message: object | string) {
    this.listener.onMessage(typeof message === 'string' ? message : JSON.stringify(message));
    await this.clock.advance(10);
  }

  async welcome(fields: object = {}) {
    await this.say({ type: 'challenge', nonce: 'nonce' });
    const { epoch } = this;
    const usual = { protocol: 1, heartbeatMs: 30_000, now: 0, downloadToken: 'token', ahead: false, ranOnce: [] };
    await this.say({ type: 'welcome', epoch, connection: `c${epoch}`, ...usual, ...fields });
    return this;
  }

  ack(verdict = 'accept', fields: object = {}) {
    const { epoch, connection, seq } = this.got('checkpoint').at(-1) ?? {};
    return this.say({ type: 'ack', epoch, connection, seq, verdict, ...fields });
  }

  hangUp(cause?: Error) {
    this.closed = true;
    this.listener.onClose(cause);
  }
}

export function startLink(options: Partial<LinkOptions> & { urls?: string[] } = {}) {
  const { urls = ['https://one.test'] } = options;
  const clock = new SteppedClock();
  const enforcer = new RecordingEnforcer();
  const peers: Peer[] = [];
  const errors: string[] = [];
  const trust = { urls, ca: '' };
  const identity = { name: 'web-1', key: hostKey, digestKey: 'k', credential: 'first', trust, joinedAt: urls[0] ?? '' };
  const disk = { identity: identity as Identity, full: false };
  const host = { facts: { a: 1 }, packages: { digest: sha256('packages'), versions: { nginx: '1' } } };
  const link = new Link({
    identity,
    store: {
      load: async () => disk.identity,
      async save(saved) {
        if (disk.full) throw new Error('The disk is full.');
        disk.identity = saved as Identity;
      },
    },
    enforcer,
    facts: { facts: () => host.facts, packages: () => host.packages, onChange: () => {} },
    dial({ url, ca }, listener) {
      const peer = new Peer(url, ca, peers.length + 1, listener, clock);
      peers.push(peer);
      return { send: (text) => peer.hear(text), close: () => Object.assign(peer, { closed: true }) };
    },
    download: async () => {},
    clock,
    log: { ...silentLog, error: (_fields, message) => errors.push(message) },
    ...options,
  });
  link.start();

  let seen = 0;
  async function nextDial(withinMs = 3_600_000) {
    await clock.advance(withinMs, () => peers.length > seen);
    const peer = peers[seen++];
    if (!peer) throw new Error('The agent did not dial.');
    return peer;
  }
  /** Up to the acknowledgement of the first checkpoint. */
  async function connect(welcome: object = {}) {
    const peer = await (await nextDial()).welcome(welcome);
    await peer.ack();
    return peer;
  }
  return { link, clock, enforcer, peers, errors, disk, host, nextDial, connect };
}

export function bodyOf(name: string, fields: object = {}) {
  return JSON.stringify({ namespace: 'default', name, enforce: true, resources: [], blobs: [], ...fields });
}

export function catalogOf(version: number, bodies: Record<string, string>) {
  const entry = { namespace: 'default', revision: version, since: version, changed: {} };
  const policies = Object.entries(bodies).map(([policy, body]) => ({ ...entry, policy, digest: sha256(body) }));
  return { type: 'catalog', catalog: { version, id: `v${version}`, policies, holds: [], retryAt: 0, rollbacks: [] } };
}

export const policiesOf = (...bodies: string[]) => ({ type: 'policies', bodies, missing: [] });

export function reportOf(policy: string, fields: Partial<PolicyReport> = {}): PolicyReport {
  const place = { namespace: 'default', policy, revision: 1, digest: sha256(policy) };
  return { ...place, appliedVersion: 1, status: 'converged', resources: [], ...fields };
}

export function operationOf(id: string, fields: Partial<Operation> = {}): Operation {
  const place = { namespace: 'default', policy: 'web', resource: 'file:/a', version: 1 };
  return { id, ...place, action: 'create', cause: 'catalog', outcome: 'succeeded', at: 0, ...fields };
}
