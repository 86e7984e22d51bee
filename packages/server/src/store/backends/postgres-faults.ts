import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { type Diagnosis, StoreFault } from '../store-fault.ts';

const away = (why: string, advice: string): Diagnosis => ({
  kind: 'store-away',
  reason: `The database does not answer: ${why}.`,
  advice,
});
const refused = (why: string, advice: string): Diagnosis => ({
  kind: 'store-away',
  reason: `The database can't be used: ${why}.`,
  advice,
});

const checkItRuns = 'Check that PostgreSQL runs, and that --database leads to it.';

export const diagnoses = {
  silent: away(
    'it has gone silent',
    'Check PostgreSQL, the network to it, and that a pooler has connections to spare.',
  ),
  notListening: away('nothing listens there', checkItRuns),
  broken: away('the connection broke', `Try again shortly. ${checkItRuns}`),
  readOnly: {
    kind: 'store-read-only',
    reason: "The store can't be written: PostgreSQL is a standby, or is set to read-only.",
    advice: 'Promote it, make --database lead to the primary, or turn default_transaction_read_only off.',
  },
  full: {
    kind: 'store-full',
    reason: "The store can't be written: PostgreSQL's disk is full.",
    advice: 'Free some space on that disk, or enlarge it or its quota.',
  },
  stalled: {
    kind: 'store-stalled',
    reason: 'The database takes too long: a statement does not end.',
    advice: 'Look in pg_stat_activity for a lock that is held, or for a synchronous standby that is missing.',
  },
  sharedSessions: refused(
    'a pooler shares its sessions between clients, which breaks the locks and notifications that servers need',
    "Set PgBouncer's pool_mode to session for this database, or connect directly.",
  ),
} satisfies Record<string, Diagnosis>;

/** By SQLSTATE, or by the system's code. */
const byCode: [RegExp, Diagnosis][] = [
  [/^25006$/, diagnoses.readOnly],
  [/^53100$/, diagnoses.full],
  [/^(57014|55P03)$/, diagnoses.stalled],
  [
    /^53300$/,
    refused('it has no connection to spare', 'Raise max_connections, or the limit of the user or the database.'),
  ],
  [
    /^(53|58|XX00[12])/,
    { kind: 'store-failing', reason: 'PostgreSQL lacks memory, or its disk fails.', advice: "See PostgreSQL's log." },
  ],
  [/^57P0[123]$/, away('it is stopping or starting, or has ended the session', 'Try again shortly.')],
  [/^28P01$/, refused('it refuses the user or the password', 'Check --database.')],
  [/^ECONNREFUSED$/, diagnoses.notListening],
  [/^ENOENT$/, away('a socket or a file that the address names does not exist', checkItRuns)],
  [/^(ENOTFOUND|EAI_AGAIN)$/, away('its name does not resolve', 'Check --database, and DNS.')],
  [/^(ETIMEDOUT|EHOSTUNREACH|ENETUNREACH)$/, diagnoses.silent],
  [
    /^ERR_TLS_CERT_ALTNAME_INVALID$/,
    refused(
      'its certificate is for another name',
      'Put that name in --database. To check only the authority, as psql does, add uselibpqcompat=true to sslmode=verify-ca and sslrootcert.',
    ),
  ],
  [
    /^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/,
    refused('its certificate is not valid at this time', "Renew it, or check this machine's clock."),
  ],
  [
    /SELF_SIGNED_CERT|^UNABLE_TO_(GET_ISSUER_CERT|VERIFY_LEAF)|^CERT_/,
    refused(
      'its certificate is not from a trusted authority',
      "Add sslrootcert=FILE to --database, with that authority's certificate. To encrypt without verifying, as psql does with sslmode=require, add uselibpqcompat=true.",
    ),
  ],
];

/** These have no code of their own. */
const byMessage: [RegExp, Diagnosis][] = [
  [/^could not (extend|write to) file .*(quota exceeded|File too large)/, diagnoses.full],
  [
    /does not support SSL/,
    refused('it offers no TLS', 'Turn ssl on in PostgreSQL, or set sslmode=disable in --database.'),
  ],
  [
    /pg_hba\.conf.*(no encryption|SSL off)|^SSL required/,
    refused('it does not let this client in without TLS', 'Add sslmode=verify-full to --database, or see pg_hba.conf.'),
  ],
];

const isFromPostgres = (error: unknown): boolean => error instanceof Error && 'severity' in error;

function diagnosisOf(error: unknown): Diagnosis | undefined {
  const [, known] =
    byCode.find(([code]) => code.test(codeOf(error) ?? '')) ??
    byMessage.find(([message]) => message.test(messageOf(error))) ??
    [];
  return known;
}

/** The fault that a query's error stands for, if any. An error that PostgreSQL did not send comes from the socket. */
export function queryFault(error: unknown): StoreFault | undefined {
  const isBroken = !isFromPostgres(error) || /^(08|57|25P03)/.test(codeOf(error) ?? '');
  const diagnosis = diagnosisOf(error) ?? (isBroken ? diagnoses.broken : undefined);
  return diagnosis && new StoreFault(diagnosis, messageOf(error));
}

const unknownRefusal = refused('it takes no connection', "Check --database, and PostgreSQL's log.");

export function connectFault(error: unknown): StoreFault {
  if (error instanceof StoreFault) return error;
  return new StoreFault(diagnosisOf(error) ?? unknownRefusal, messageOf(error) || (codeOf(error) ?? ''));
}

/** For the operator who starts a server, and who may see every detail. */
export function unusableDatabase(name: string, error: unknown): TrueupError {
  const isExplained = error instanceof StoreFault && error.diagnosis !== unknownRefusal;
  const cause = error instanceof StoreFault ? error.detail : messageOf(error);
  const text = isExplained
    ? `${error.diagnosis.reason.replace(/^.*?: /, '')} ${error.diagnosis.advice}`
    : `${cause.replace(/\.$/, '')}. Check --database.`;
  return new TrueupError('database-unusable', `${name} can't be used: ${text}`);
}
