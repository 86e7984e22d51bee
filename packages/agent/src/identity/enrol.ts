// How a host joins a fleet. It makes a key and saves it, fetches the server's CA and checks that against the join
// token's fingerprint, and exchanges the token for a credential. The result is its `Identity`.
import { randomBytes } from 'node:crypto';
import { backoff, type Clock, sleep } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { certificateWithFingerprint } from '@trueup/shared/protocol/fingerprint';
import { generateHostKey } from '@trueup/shared/protocol/host-key';
import { decodeJoinToken, type JoinToken } from '@trueup/shared/protocol/join-token';
import type { EnrolReply } from '@trueup/shared/protocol/messages';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { validators } from '@trueup/shared/protocol/validators';
import {
  type Endpoint,
  HttpRefusal,
  type RequestOptions,
  readJson,
  request,
  unreachable,
} from '../transport/http-request.ts';
import {
  checkServerUrl,
  checkTrust,
  type Identity,
  type IdentityStore,
  isEnrolled,
  type PendingIdentity,
} from './identity.ts';

export interface Enrolment {
  token: string | undefined;
  name: string;
  store: IdentityStore;
  clock: Clock;
  signal?: AbortSignal;
  /** For a process that enrols many hosts over the same connections. */
  agent?: RequestOptions['agent'];
}

const busyStatuses = new Set([429, 502, 503, 504]);
const triesWhileBusy = 8;

/** A whole fleet may join at once, so a server that says it is busy is asked again. */
async function ask(endpoint: Endpoint, path: string, options: RequestOptions, clock: Clock): Promise<unknown> {
  for (let attempt = 1; ; attempt++) {
    const response = await request(endpoint, path, options);
    const body = await readJson(response);
    if (response.statusCode === 200 || response.statusCode === 201) return body;
    const refusal = new HttpRefusal(endpoint.url, response, body);
    if (!busyStatuses.has(refusal.status) || attempt === triesWhileBusy) throw refusal;
    const waitMs = Math.min(refusal.retryAfterMs ?? 0, 60_000) + backoff(clock, attempt, 250, 10_000);
    await sleep(clock, waitMs, options.signal);
  }
}

async function authorityOf({ url, fingerprint }: JoinToken, { clock, signal, agent }: Enrolment): Promise<string> {
  if (fingerprint === '') return '';
  const trust = await ask({ url, ca: '' }, agentPaths.trust, { unverified: true, signal, agent }, clock);
  const offered = isJsonObject(trust) && typeof trust.ca === 'string' ? trust.ca : '';
  // The reply is unverified, so only the certificate with the fingerprint is kept, and it is encoded again.
  const ca = certificateWithFingerprint(offered, fingerprint)?.toString();
  if (ca) return ca;
  throw new TrueupError('wrong-server', `The server at ${url} is not the one that made this join token.`);
}

async function requestCredential(
  token: JoinToken,
  { name, key }: PendingIdentity,
  enrolment: Enrolment,
): Promise<EnrolReply> {
  const { clock, signal, agent } = enrolment;
  const endpoint = { url: token.url, ca: await authorityOf(token, enrolment) };
  const body = { secret: token.secret, name, publicKey: key.publicKey };
  const reply = await ask(endpoint, agentPaths.enrol, { body, signal, agent }, clock);
  if (!validators.enrolReply(reply)) {
    throw new TrueupError('malformed', `The server at ${token.url} gave an answer that is not an enrolment.`);
  }
  checkTrust((reply as EnrolReply).trust);
  return reply as EnrolReply;
}

function checkHostName(name: string): void {
  if (/^[A-Za-z0-9][\w.-]{0,252}$/.test(name)) return;
  throw new TrueupError(
    'invalid-name',
    `${JSON.stringify(name)} can't be a host's name. Give --name with letters, digits, dots, hyphens and underscores.`,
  );
}

/** The stored identity, or a new one from the join token. */
export async function enrolOnce(enrolment: Enrolment): Promise<Identity> {
  const { store, name, clock } = enrolment;
  const stored = await store.load();
  if (isEnrolled(stored)) return stored;
  if (enrolment.token === undefined) {
    throw new TrueupError(
      'not-enrolled',
      'This host has not joined a server. Give --join with a token from "trueup join-token create".',
    );
  }
  const token = decodeJoinToken(enrolment.token);
  checkServerUrl(token.url);
  checkHostName(name);
  const pending = { key: generateHostKey(), digestKey: randomBytes(32).toString('hex'), ...stored, name };
  await store.save(pending);
  const { credential, trust, paused } = await requestCredential(token, pending, enrolment).catch((error: unknown) => {
    throw unreachable(token.url, error, clock.now());
  });
  // A hold comes only with the first new catalog, and until then the agent would enforce the one in the journal.
  const journal = paused && (await store.journal?.());
  if (journal) {
    throw new TrueupError(
      'journal-in-use',
      `This host is to join paused, but ${journal} has an earlier catalog, which the agent would enforce. Move that folder away, and join again with the same token.`,
    );
  }
  const identity = { ...pending, credential, trust, joinedAt: token.url };
  await store.save(identity);
  return identity;
}
