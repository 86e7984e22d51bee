import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';

/** Checks a `--database` address, and gives the words that name it without its password. */
export function describeDatabase(address: string): string {
  // An address for a unix socket can have a user and no host, which URL refuses.
  const text = address.replace('@/', '@localhost/');
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !['postgres:', 'postgresql:'].includes(url.protocol)) {
    throw new TrueupError(
      'invalid-database',
      '--database is not a PostgreSQL address. Write it like postgres://USER:PASSWORD@HOST:5432/NAME, with any ' +
        '"/", "#" or "?" in the password percent-encoded.',
    );
  }
  const host = url.searchParams.get('host') ?? (url.hostname || 'localhost');
  return `PostgreSQL at ${host}:${url.searchParams.get('port') ?? (url.port || 5432)}`;
}

/**
 * By SQLSTATE: a lost connection, a lack of resources, a shutdown, a failing disk, a standby, a session that timed
 * out. An error that PostgreSQL did not send comes from the socket.
 */
export function isOutage(error: unknown): boolean {
  const fromPostgres = error instanceof Error && 'severity' in error;
  return !fromPostgres || /^(08|53|57|58|25006|25P03)/.test(codeOf(error) ?? '');
}

const causes: Record<string, string> = {
  ECONNREFUSED: 'nothing listens there',
  ENOENT: 'a socket or a file that the address names does not exist',
  ENOTFOUND: 'that name does not resolve',
  EAI_AGAIN: 'that name does not resolve',
  '28P01': 'it refuses the user or the password',
};

export function causeOf(error: unknown): string {
  return causes[codeOf(error) ?? ''] ?? messageOf(error).replace(/\.$/, '');
}

export function unusableDatabase(name: string, error: unknown): TrueupError {
  return new TrueupError('database-unusable', `${name} can't be used: ${causeOf(error)}. Check --database.`);
}
