// Operators and their tools prove themselves with API tokens. A token has a role, and may be limited to some namespaces
// and to a time. `authenticate` finds the token of a request, and `authorise` tests it against the route. A token can
// make, list and revoke only tokens that reach no further than it does.

import { randomBytes } from 'node:crypto';
import type { Route } from '@trueup/shared/api/route';
import type { TokenEntry, TokenRequest } from '@trueup/shared/api/tokens';
import type { Clock } from '@trueup/shared/clock';
import { parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { compareText } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Precondition } from '../common/refusal.ts';
import { timestamp } from '../model/timestamp.ts';
import type { Reads, StoreOf, Tx } from '../store/store.ts';
import type { Caller } from '../store/tokens.ts';

type Terms = Omit<Caller, 'id' | 'name' | 'createdAt'> & { name?: string };

const endOf = ({ expiresAt }: Terms): number => expiresAt ?? Number.POSITIVE_INFINITY;

function reachesNoFurther({ namespaces }: Terms, than: Caller): boolean {
  return !than.namespaces || (namespaces?.every((name) => than.namespaces?.includes(name)) ?? false);
}

function entryOf({ createdAt, expiresAt, ...rest }: Caller): TokenEntry {
  return { ...rest, createdAt: timestamp(createdAt), expiresAt: expiresAt ? timestamp(expiresAt) : undefined };
}

async function insertToken(tx: Tx<'apiTokens'>, clock: Clock, terms: Terms): Promise<TokenEntry & { token: string }> {
  const token = `trueup_${randomBytes(32).toString('base64url')}`;
  const id = clock.id().slice(0, 12);
  const caller: Caller = { id, ...terms, name: terms.name ?? `${terms.role}-${id}`, createdAt: tx.now };
  await tx.apiTokens.add(token, caller);
  return { ...entryOf(caller), token };
}

/** A token that no other token made, such as the one in admin.json. */
export async function createApiToken(store: StoreOf<'apiTokens'>, clock: Clock, terms: Terms): Promise<string> {
  return (await store.write((tx) => insertToken(tx, clock, terms))).token;
}

function termsFrom(maker: Caller, { name, role, tasks, namespaces, ttl }: TokenRequest, now: number): Terms {
  if (role === 'runner' && !tasks) {
    throw new TrueupError('invalid-request', 'A runner needs the tasks that it may start. Name each with --task.');
  }
  if (role !== 'runner' && tasks) {
    throw new TrueupError('invalid-request', 'Only a runner is limited to tasks. Add --role runner.');
  }
  const terms: Terms = {
    name,
    role,
    tasks: tasks && [...new Set(tasks)].sort(),
    namespaces: namespaces ? [...new Set(namespaces)].sort() : maker.namespaces,
    createdBy: maker.name,
    expiresAt: ttl === undefined ? maker.expiresAt : now + parseDuration(ttl),
  };
  if (!reachesNoFurther(terms, maker)) {
    const own = maker.namespaces?.join(', ');
    throw new TrueupError('forbidden', `The token is limited to ${own}, and can't make one that reaches further.`);
  }
  if (endOf(terms) > endOf(maker)) {
    const end = timestamp(endOf(maker));
    throw new TrueupError('forbidden', `The token expires at ${end}, and can't make one that lasts longer.`);
  }
  return terms;
}

export function mintApiToken(
  store: StoreOf<'apiTokens' | 'namespaces'>,
  clock: Clock,
  maker: Caller,
  request: TokenRequest,
): ReturnType<typeof insertToken> {
  return store.write(async (tx) => {
    const terms = termsFrom(maker, request, tx.now);
    for (const namespace of terms.namespaces ?? []) await tx.namespaces.get(namespace);
    const stored = await tx.apiTokens.list();
    const live = stored.filter((token) => endOf(token) > tx.now);
    // A token must not outrun its own revocation by making another.
    if (!live.some(({ id }) => id === maker.id)) throw unknownToken();
    if (live.some(({ id, name }) => name === terms.name || id === terms.name)) {
      throw new TrueupError('name-taken', `There is a token "${terms.name}" already. Choose another name.`);
    }
    if (live.length >= limits.apiTokens) {
      throw new TrueupError('too-many', `There can be ${limits.apiTokens} API tokens at most. Revoke some.`);
    }
    const expired = stored.filter((token) => endOf(token) <= tx.now).map(({ id }) => id);
    await tx.apiTokens.remove(expired);
    return insertToken(tx, clock, terms);
  });
}

async function tokensUnder(store: Reads<'apiTokens'>, caller: Caller, now: number): Promise<Caller[]> {
  return (await store.apiTokens.list()).filter((token) => endOf(token) > now && reachesNoFurther(token, caller));
}

export async function listApiTokens(store: Reads<'apiTokens'>, caller: Caller, now: number): Promise<TokenEntry[]> {
  const tokens = await tokensUnder(store, caller, now);
  return tokens.sort((a, b) => compareText(a.name, b.name) || a.createdAt - b.createdAt).map(entryOf);
}

export function revokeApiToken(
  store: StoreOf<'apiTokens'>,
  caller: Caller,
  idOrName: string,
  precondition: Precondition,
): Promise<TokenEntry> {
  return store.write(async (tx) => {
    const tokens = await tokensUnder(tx, caller, tx.now);
    const [token, other] = tokens.filter(({ id, name }) => id === idOrName || name === idOrName);
    // What was given is not repeated, since it may be a token.
    if (!token) throw new TrueupError('not-found', 'No token has that id or name. See "trueup token list".');
    if (other) throw new TrueupError('ambiguous', `Several tokens are named "${token.name}". Give an id.`);
    precondition(token.id);
    await tx.apiTokens.remove([token.id]);
    tx.hint({ type: 'tokens' });
    return entryOf(token);
  });
}

function unknownToken(): TrueupError {
  return new TrueupError('unauthenticated', 'The server does not know this API token. It may have been revoked.');
}

export async function authenticate(
  store: Reads<'apiTokens'>,
  clock: Clock,
  token: string | undefined,
): Promise<Caller> {
  if (!token) throw new TrueupError('unauthenticated', 'Send an API token as "Authorization: Bearer TOKEN".');
  const caller = await store.apiTokens.find(token);
  if (!caller) throw unknownToken();
  if (endOf(caller) <= clock.now()) throw new TrueupError('unauthenticated', 'This API token has expired.');
  return caller;
}

const rank: Record<Route['role'], number> = { viewer: 0, operator: 1, admin: 2 };

/** `namespace` is the one that the request's path or query names. */
export function authorise(caller: Caller, route: Route, namespace: string | undefined): void {
  if (caller.role === 'runner' ? !route.forRunners : rank[caller.role] < rank[route.role]) {
    throw new TrueupError('forbidden', `This needs the ${route.role} role, and the token has the ${caller.role} role.`);
  }
  if (!caller.namespaces) return;
  const limit = `The token is limited to ${caller.namespaces.map((name) => `"${name}"`).join(', ')}`;
  if (route.fleetWide) throw new TrueupError('forbidden', `${limit}, and this concerns the whole fleet.`);
  if (namespace !== undefined && !caller.namespaces.includes(namespace)) {
    throw new TrueupError('forbidden', `${limit}, and does not reach "${namespace}". Pass --namespace.`);
  }
}
