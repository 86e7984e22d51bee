import { TrueupError } from '@trueup/shared/errors';

export interface DatabaseAddress {
  /** The words that name it, without its password. */
  name: string;
  /** An address for each of its hosts, since node-postgres takes only one. */
  hosts: string[];
}

const parts = /^(postgres(?:ql)?:\/\/(?:[^/?#]*@)?)([^/?#]*)([^?#]*)(?:\?([^#]*))?/i;
const sessionsThatWrite = ['any', 'read-write', 'primary'];

const invalid = (message: string): TrueupError => new TrueupError('invalid-database', message);

const malformed = (): TrueupError =>
  invalid(
    '--database is not a PostgreSQL address. Write it like postgres://USER:PASSWORD@HOST:5432/NAME, with any ' +
      '"/", "#" or "?" in the password percent-encoded.',
  );

function placeOf(address: string): string {
  // An address for a unix socket can have a user and no host, which URL refuses.
  const text = address.replace('@/', '@localhost/');
  if (!URL.canParse(text)) throw malformed();
  const url = new URL(text);
  const host = url.searchParams.get('host') ?? (url.hostname || 'localhost');
  return `${host}:${url.searchParams.get('port') ?? (url.port || 5432)}`;
}

/**
 * Every mode that asks for TLS verifies the certificate and its name, unless the address asks for libpq's weaker meanings.
 * That is spelt out, because node-postgres warns of it on stderr, and has announced that it will change.
 */
function withExplicitTls(query: URLSearchParams): URLSearchParams {
  const explicit = new URLSearchParams(query);
  const isImplied = ['prefer', 'require', 'verify-ca'].includes(query.get('sslmode') ?? '');
  const trustsSystem = query.get('sslrootcert') === 'system';
  // node-postgres takes this older spelling too, but only as part of a whole address.
  if (query.get('ssl') === 'no-verify' && !query.has('sslmode')) explicit.set('sslmode', 'no-verify');
  if (trustsSystem) explicit.delete('sslrootcert');
  if (trustsSystem || (isImplied && query.get('uselibpqcompat') !== 'true')) explicit.set('sslmode', 'verify-full');
  return explicit;
}

/** Checks a `--database` address. As in libpq, it can list hosts before its path, or in its `host` and `port`. */
export function parseDatabaseAddress(text: string): DatabaseAddress {
  const [, start, authority = '', path = '', search = ''] = parts.exec(text.trim()) ?? [];
  if (!start) throw malformed();
  const query = withExplicitTls(new URLSearchParams(search));
  if (!sessionsThatWrite.includes(query.get('target_session_attrs') ?? 'any')) {
    throw invalid(
      'A server must write to its database. In --database, set target_session_attrs to read-write, or leave it out.',
    );
  }
  const saysMoreOfTls = ['sslmode', 'sslrootcert', 'sslcert', 'sslkey'].some((name) => query.get(name));
  // node-postgres would ignore any other value, and connect without TLS.
  if (!saysMoreOfTls && !['', '0', '1', 'false', 'true'].includes(query.get('ssl') ?? ''))
    throw invalid('In --database, replace ssl with sslmode=verify-full, or with sslmode=disable for no TLS.');
  const lists = {
    authority: authority.split(','),
    host: query.get('host')?.split(','),
    port: query.get('port')?.split(','),
  };
  const count = (lists.host ?? lists.authority).length;
  if (lists.port && ![1, count].includes(lists.port.length)) {
    throw invalid(`--database lists ${lists.port.length} ports for ${count} hosts. Give one port, or one for each.`);
  }
  const hosts = Array.from({ length: count }, (_, index) => {
    const pick = (list: string[]): string => (list[index] ?? list[0] ?? '').trim();
    if (lists.host) query.set('host', pick(lists.host));
    if (lists.port) query.set('port', pick(lists.port));
    // node-postgres encodes an address again if its password has a space, which would spoil these.
    const rest = query.toString().replace(/%(2F|3A|2C|3D)/g, (encoded) => decodeURIComponent(encoded));
    return `${start}${pick(lists.authority)}${path}?${rest}`;
  });
  return { name: `PostgreSQL at ${hosts.map(placeOf).join(', ')}`, hosts };
}
