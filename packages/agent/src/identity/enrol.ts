// How a host joins a fleet. It makes a key and saves it, fetches the server's CA and checks that against the join
// token's fingerprint, and exchanges the token for a credential. The result is its `Identity`.
import { randomBytes } from 'node:crypto';
import { backoff, type Clock, sleep } from '@trueup/shared/clock';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { usableProxy } from '@trueup/shared/outbound/proxy-settings';
import { certificateWithFingerprint } from '@trueup/shared/protocol/fingerprint';
import { generateHostKey } from '@trueup/shared/protocol/host-key';
import { decodeJoinToken, type JoinToken, serversOf } from '@trueup/shared/protocol/join-token';
import type { EnrolReply } from '@trueup/shared/protocol/messages';
import { allFailed } from '@trueup/shared/protocol/server-addresses';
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

async function ask(endpoint: Endpoint, path: string, options: RequestOptions): Promise<unknown> {
  const response = await request(endpoint, path, options);
  const body = await readJson(response);
  if (response.statusCode === 200 || response.statusCode === 201) return body;
  throw new HttpRefusal(endpoint.url, response, body);
}

async function fetchAuthority({ url, fingerprint }: JoinToken, options: RequestOptions): Promise<string> {
  const trust = await ask({ url, ca: '' }, agentPaths.trust, { ...options, unverified: true });
  const offered = isJsonObject(trust) && typeof trust.ca === 'string' ? trust.ca : '';
  // The reply is unverified, so only the certificate with the fingerprint is kept, and it is encoded again.
  const ca = certificateWithFingerprint(offered, fingerprint)?.toString();
  if (ca) return ca;
  throw new TrueupError('wrong-server', `The server at ${url} is not the one that made this join token.`);
}

/** The authority with the token's fingerprint, from the token's server. Empty if the system's vouch for that. */
export async function authorityOf(token: JoinToken, options: RequestOptions = {}): Promise<string> {
  if (token.fingerprint === '') return '';
  try {
    return await fetchAuthority(token, options);
  } catch (error) {
    // No certificate is verified yet, so a proxy that inspects TLS can answer in the server's place unnoticed.
    const isAnswer = error instanceof HttpRefusal || codeOf(error) === 'wrong-server';
    if (!isAnswer || !usableProxy('https', process.env)) throw error;
    return fetchAuthority(token, { ...options, direct: true }).catch(() => Promise.reject(error));
  }
}

async function requestCredential(
  token: JoinToken,
  { name, key }: PendingIdentity,
  { signal, agent }: Enrolment,
): Promise<EnrolReply> {
  const endpoint = { url: token.url, ca: await authorityOf(token, { signal, agent }) };
  const body = { secret: token.secret, name, publicKey: key.publicKey };
  const reply = await ask(endpoint, agentPaths.enrol, { body, signal, agent });
  if (!validators.enrolReply(reply)) {
    throw new TrueupError('malformed', `The server at ${token.url} gave an answer that is not an enrolment.`);
  }
  checkTrust((reply as EnrolReply).trust);
  return reply as EnrolReply;
}

const isBusy = (error: TrueupError): error is HttpRefusal =>
  error instanceof HttpRefusal && busyStatuses.has(error.status);

/** All servers share a store, so another would give the same answer. A bare status comes from something in between. */
const isFinal = (error: TrueupError): boolean =>
  error instanceof HttpRefusal && error.code !== 'http-status' && error.status < 500 && !isBusy(error);

/**
 * Asks each of the token's servers in turn, which is safe because the key stays the same. A whole fleet may join at once,
 * so those that say they are busy are asked again.
 */
async function enrolAnywhere(
  token: JoinToken,
  pending: PendingIdentity,
  enrolment: Enrolment,
): Promise<EnrolReply & { joinedAt: string }> {
  const { clock, signal } = enrolment;
  const failures = new Map<string, TrueupError>();
  let urls = serversOf(token);
  for (let attempt = 1; ; attempt++) {
    for (const url of urls) {
      try {
        return { ...(await requestCredential({ ...token, url }, pending, enrolment)), joinedAt: url };
      } catch (error) {
        const failure = unreachable(url, error, clock.now());
        if (isFinal(failure) || signal?.aborted) throw failure;
        failures.set(url, failure);
      }
    }
    const busy = [...failures].flatMap(([url, error]) => (isBusy(error) ? { url, ms: error.retryAfterMs ?? 0 } : []));
    if (busy.length === 0 || attempt === triesWhileBusy) throw allFailed([...failures.values()]);
    urls = busy.map(({ url }) => url);
    const askedMs = Math.min(...busy.map(({ ms }) => ms), 60_000);
    await sleep(clock, askedMs + backoff(clock, attempt, 250, 10_000), signal);
  }
}

export function checkHostName(name: string): void {
  if (/^[A-Za-z0-9][\w.-]{0,252}$/.test(name)) return;
  throw new TrueupError(
    'invalid-name',
    `${JSON.stringify(name)} can't be a host's name. Give --name with letters, digits, dots, hyphens and underscores.`,
  );
}

/** The stored identity, or a new one from the join token. */
export async function enrolOnce(enrolment: Enrolment): Promise<Identity> {
  const { store, name } = enrolment;
  const stored = await store.load();
  if (isEnrolled(stored)) return stored;
  if (enrolment.token === undefined) {
    throw new TrueupError(
      'not-enrolled',
      'This host has not joined a server. Give --join with a token from "trueup join-token create".',
    );
  }
  const token = decodeJoinToken(enrolment.token);
  serversOf(token).forEach(checkServerUrl);
  checkHostName(name);
  const pending = { key: generateHostKey(), digestKey: randomBytes(32).toString('hex'), ...stored, name };
  await store.save(pending);
  const { credential, trust, paused, joinedAt } = await enrolAnywhere(token, pending, enrolment);
  // A hold comes only with the first new catalog, and until then the agent would enforce the one in the journal.
  const journal = paused && (await store.journal?.());
  if (journal) {
    throw new TrueupError(
      'journal-in-use',
      `This host is to join paused, but ${journal} has an earlier catalog, which the agent would enforce. Move that folder away, and join again with the same token.`,
    );
  }
  const identity = { ...pending, credential, trust, joinedAt };
  await store.save(identity);
  return identity;
}
