import type { ConnectionOptions } from 'node:tls';
import { type Clock, sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { secureContextFor, trustedAuthorities } from '@trueup/shared/outbound/authorities';
import pg from 'pg';
import { parseIntoClientConfig } from 'pg-connection-string';
import { StoreFault } from '../store-fault.ts';
import { connectFault, diagnoses } from './postgres-faults.ts';

const { INT8, NUMERIC } = pg.types.builtins;
const nextHostAfterMs = 2000;
const goodbyeMs = 1000;

/** Without `sslrootcert`, the authorities are those that every other connection of the server trusts. */
function withAuthorities(tls: ConnectionOptions): ConnectionOptions {
  if (tls.ca || tls.rejectUnauthorized === false) return tls;
  // A context that is shared can't hold a client's certificate.
  if (!tls.cert) return { ...tls, secureContext: secureContextFor('') };
  return { ...tls, ca: trustedAuthorities().flatMap(({ certificates }) => certificates) };
}

/** It reads the files that the address names, so a renewed certificate counts from the next connection. */
export function clientConfig(address: string): pg.ClientConfig {
  const types = new pg.TypeOverrides();
  for (const type of [INT8, NUMERIC]) types.setTypeParser(type, Number);
  const config = parseIntoClientConfig(address);
  if (config.ssl) config.ssl = withAuthorities(config.ssl === true ? {} : config.ssl);
  return {
    fallback_application_name: 'trueup',
    ...config,
    types,
    keepAlive: true,
    keepAliveInitialDelayMillis: limits.databaseConnectMs,
  };
}

/** Names a process of PostgreSQL, in a row of pg_stat_activity. Its pid alone could come again. */
export const backendId = `pid || ' ' || extract(epoch from backend_start)`;

/**
 * For queries of pg_stat_activity. A login that is set to act as another role, such as the tables' owner, can't see its
 * own sessions there, and every slow query would look lost.
 */
export async function queryAsLogin<Row extends pg.QueryResultRow>(client: pg.Client, text: string): Promise<Row[]> {
  // Two statements give two results.
  const results: unknown = await client.query(`set local role none; ${text}`);
  return (results as [unknown, pg.QueryResult<Row>])[1].rows;
}

// A server that freezes while it holds the write lock must not stop the others, and an acknowledgement needs a flush.
// Compiling a query to machine code would take longer than running any of the store's.
const setUp = `
  select ${backendId} as backend, pid, extract(epoch from pg_postmaster_start_time())::text as instance,
    current_setting('transaction_read_only') = 'on' as "isReadOnly",
    set_config('idle_in_transaction_session_timeout', '${limits.frozenWriterMs}', false),
    set_config('jit', 'off', false),
    case when current_setting('statement_timeout') = '0'
      then set_config('statement_timeout', '${limits.databaseQueryMs}', false) end,
    case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', false) end
  from pg_stat_get_activity(pg_backend_pid())`;

export interface Connected {
  client: pg.Client;
  address: string;
  pid: number;
  backend: string;
  /** Differs between the hosts of a cluster, and after a restart. */
  instance: string;
  isReadOnly: boolean;
}

/** A peer that has gone silent never answers the goodbye. */
export async function disconnect(client: pg.Client, clock: Clock): Promise<void> {
  const cancel = clock.after(goodbyeMs, () => client.connection.stream.destroy());
  await client.end().finally(cancel);
}

/** Runs a first exchange on a connection, and ends the connection if that takes too long. */
export async function promptly<Result>(
  client: pg.Client,
  clock: Clock,
  signal: AbortSignal,
  exchange: () => Promise<Result>,
): Promise<Result> {
  let isLate = false;
  const giveUp = (): void => {
    isLate = true;
    client.connection.stream.destroy();
  };
  const cancel = clock.after(limits.databaseConnectMs, giveUp);
  signal.addEventListener('abort', giveUp);
  try {
    signal.throwIfAborted();
    return await exchange();
  } catch (error) {
    client.connection.stream.destroy();
    throw isLate ? new StoreFault(diagnoses.silent, `no answer within ${limits.databaseConnectMs} ms`) : error;
  } finally {
    cancel();
    signal.removeEventListener('abort', giveUp);
  }
}

/** The deadline covers the first query too, since a pooler lets a client in before it has a session for it. */
async function connectTo(address: string, clock: Clock, signal: AbortSignal): Promise<Connected> {
  const client = new pg.Client(clientConfig(address)).on('error', () => {});
  return promptly(client, clock, signal, async () => {
    await client.connect();
    const rows = await queryAsLogin<Connected>(client, setUp);
    const { pid, backend, instance, isReadOnly } = rows[0] as Connected;
    return { client, address, pid, backend, instance, isReadOnly };
  });
}

/**
 * Connects to the first host that can be written, or else to one that can be read. A host that is slow to answer
 * delays the next one only briefly.
 */
export async function connectToBest(addresses: string[], clock: Clock, closing: AbortSignal): Promise<Connected> {
  const decided = new AbortController();
  const decide = (): void => decided.abort();
  closing.addEventListener('abort', decide);
  const [connected, errors, attempts]: [Connected[], unknown[], Promise<void>[]] = [[], [], []];
  for (const address of addresses) {
    if (decided.signal.aborted || closing.aborted) break;
    const settled = new AbortController();
    const attempt = connectTo(address, clock, decided.signal).then(
      (one) => {
        connected.push(one);
        if (!one.isReadOnly) decide();
      },
      (error: unknown) => void errors.push(error),
    );
    attempts.push(attempt.finally(() => settled.abort()));
    await sleep(clock, nextHostAfterMs, settled.signal);
  }
  await Promise.all(attempts);
  closing.removeEventListener('abort', decide);
  const best = connected.find(({ isReadOnly }) => !isReadOnly) ?? connected[0];
  for (const other of connected) if (other !== best) void disconnect(other.client, clock);
  if (!best) throw connectFault(errors.at(-1) ?? closing.reason);
  return best;
}
