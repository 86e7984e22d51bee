import { randomId, sha256 } from '@trueup/shared/digest';
import { generateHostKey, signChallenge } from '@trueup/shared/protocol/host-key';
import { decodeJoinToken } from '@trueup/shared/protocol/join-token';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { builtInTypes } from '@trueup/shared/resources/built-in';
import { expect, onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { exchange } from './admin-api.ts';
import type { Operator } from './operator.ts';

// A peer that says exactly what a test tells it to, over a real socket: things that the real agent never would.

export function tryEnrol(
  { config }: Pick<Operator, 'config'>,
  token: string,
  name: string,
  publicKey = generateHostKey().publicKey,
) {
  return exchange(config, agentPaths.enrol, {
    method: 'POST',
    body: { secret: decodeJoinToken(token).secret, name, publicKey },
  });
}

/** A socket whose messages wait in an inbox until a test takes them by type. */
export function openWire({ config }: Pick<Operator, 'config'>) {
  const socket = new WebSocket(`${config.url}${agentPaths.connect}`, { ca: config.ca });
  onTestFinished(() => socket.terminate());
  const inbox = [];
  const handlers = new Map();
  let isClosed = false;
  let waiting: (() => void)[] = [];
  const wake = () => {
    for (const resume of waiting) resume();
    waiting = [];
  };
  socket.on('error', () => {});
  socket.on('message', (data) => {
    const message = JSON.parse(data.toString());
    if (handlers.get(message.type)) handlers.get(message.type)(message);
    else inbox.push(message);
    wake();
  });
  const closed = new Promise<void>((resolve) => socket.on('close', resolve)).then(() => {
    isClosed = true;
    wake();
  });
  return {
    socket,
    inbox,
    closed,
    send: (message: unknown) => socket.send(typeof message === 'string' ? message : JSON.stringify(message)),
    on: (type: string, handle) => void handlers.set(type, handle),
    async next(...types: string[]) {
      for (;;) {
        const index = inbox.findIndex(({ type }) => types.includes(type));
        if (index >= 0) return inbox.splice(index, 1)[0];
        if (isClosed)
          throw new Error(`It closed before a ${types.join(' or ')}. It had sent ${JSON.stringify(inbox)}.`);
        await new Promise<void>((resume) => waiting.push(resume));
      }
    },
  };
}

export async function enrolScripted(operator: Operator, name: string, labels = {}, sharedToken?: string) {
  const key = generateHostKey();
  const token = sharedToken ?? (await operator.joinToken({ labels }));
  const { credential } = (await tryEnrol(operator, token, name, key.publicKey)).body;
  const process = randomId();
  const types = Object.fromEntries([...builtInTypes.values()].map(({ type, version }) => [type, version]));

  /** `greeting` is the welcome, or the refusal. */
  async function connect(hello = {}, { privateKey } = key) {
    const wire = openWire(operator);
    const signature = signChallenge(privateKey, (await wire.next('challenge')).nonce);
    wire.on('probe', ({ request }) => wire.send({ type: 'alive', request }));
    wire.send({
      type: 'hello',
      protocols: [1],
      credential,
      signature,
      process,
      epoch: 0,
      types,
      version: 'test',
      trustDigest: sha256(''),
      ...hello,
    });
    const greeting = await wire.next('welcome', 'refusal');
    let seq = 0;
    return {
      ...wire,
      greeting,
      /** Resolves with the verdict. */
      async checkpoint(fields = {}) {
        const { epoch, connection } = greeting;
        const agent = { appliedVersion: 0, holds: [], problems: [] };
        const first = ++seq === 1 && { full: true, facts: {} };
        wire.send({
          type: 'checkpoint',
          epoch,
          connection,
          seq,
          full: false,
          agent,
          policies: [],
          removed: [],
          operations: [],
          ...first,
          ...fields,
        });
        return (await wire.next('ack')).verdict;
      },
      async pull(held?: object) {
        wire.inbox.splice(0, wire.inbox.length, ...wire.inbox.filter(({ type }) => type !== 'heartbeat'));
        wire.send({ type: 'pull', held });
        return (await wire.next('catalog', 'heartbeat')).catalog;
      },
    };
  }
  return { name, key, credential, connect };
}

export function reportOn(catalog, statusOf = (_entry) => 'converged') {
  const { version, id } = catalog;
  return {
    full: true,
    agent: { catalog: { version, id }, appliedVersion: version, holds: [], problems: [] },
    policies: catalog.policies.map((entry) => {
      const { namespace, policy, revision, digest } = entry;
      return { namespace, policy, revision, digest, appliedVersion: version, status: statusOf(entry), resources: [] };
    }),
  };
}

/** A host that takes each catalog and reports on it as `statusOf` says. It has no machine, so hundreds are cheap. */
export async function joinScripted(
  operator: Operator,
  name: string,
  { labels = {}, facts = {}, hello = {}, token = undefined } = {},
) {
  const identity = await enrolScripted(operator, name, labels, token);
  const host = {
    name,
    catalog: undefined,
    /** Every catalog that it has taken. */
    taken: [],
    statusOf: (_entry) => 'converged',
    /** What it answers that a plan would change. */
    changesOf: (_question) => [],
    link: undefined,
    /** Resolves when the server has its report on `catalog`. A host that is still converging is the first choice of canary. */
    reported: undefined,
    revisions: () =>
      Object.fromEntries(
        host.catalog.policies.map(({ namespace, policy, revision }) => [`${namespace}/${policy}`, revision]),
      ),
    updates: undefined as object | undefined,
    report: (fields = {}) =>
      host.link.checkpoint({
        ...(host.catalog && reportOn(host.catalog, host.statusOf)),
        updates: host.updates,
        ...fields,
      }),
    async disconnect() {
      host.link.socket.terminate();
      await host.link.closed;
    },
    async connect() {
      const held = () => host.catalog && { version: host.catalog.version, id: host.catalog.id };
      const link = await identity.connect({ catalog: held(), ...hello });
      host.link = link;
      const pull = () => link.send({ type: 'pull', held: held() });
      link.on('changed', pull);
      link.on('heartbeat', () => link.send({ type: 'heartbeat' }));
      link.on('preview', (question) => {
        const preview = { changes: host.changesOf(question), drift: [], failures: [] };
        link.send({ type: 'previewed', request: question.request, preview });
      });
      link.on('catalog', ({ catalog }) => {
        if (catalog.version <= (host.catalog?.version ?? 0)) return;
        host.catalog = catalog;
        host.taken.push(catalog);
        // The test may end, or cut the connection, before the acknowledgement.
        host.reported = host.report().catch(() => {});
      });
      await host.report({ facts });
      pull();
    },
  };
  await host.connect();
  return host;
}

export async function joinManyScripted(operator: Operator, names: string[], options = {}) {
  const hosts = await Promise.all(names.map((name) => joinScripted(operator, name, options)));
  await expect.poll(() => hosts.every(({ catalog }) => catalog)).toBe(true);
  await Promise.all(hosts.map(({ reported }) => reported));
  return hosts;
}

export const numbered = (prefix: string, count: number) =>
  Array.from({ length: count }, (_, index) => `${prefix}-${String(index + 1).padStart(String(count).length, '0')}`);

/** The host repeats them in each report from now on. */
export async function reportUpdates(host: Awaited<ReturnType<typeof joinScripted>>, updates: object): Promise<void> {
  host.updates = updates;
  await host.report();
}
