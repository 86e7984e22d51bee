// Whom TLS trusts. A pinned CA is the only authority. Otherwise every source below counts, and none replaces another.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import tls, { type SecureContext } from 'node:tls';
import { codeOf, messageOf } from '../errors.ts';
import type { Variables } from './proxy-settings.ts';

export interface AuthoritySource {
  /** "system", "Node.js", or the variable that names it. */
  origin: string;
  path?: string;
  /** PEM, one certificate each. */
  certificates: string[];
  /** Why it gave no certificate. */
  problem?: string;
}

interface Place {
  origin: string;
  path: string;
  files(): string[];
}

/** Of Debian and Ubuntu; Red Hat and Amazon Linux, old and new; SUSE; Alpine and macOS. */
const systemBundles = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
/** OpenSSL trusts what is linked here under the hash of its subject, also if no bundle holds it. */
const systemFolder = '/etc/ssl/certs';
const hashedName = /^[0-9a-f]{8}\.\d+$/;

function filesIn(folder: string, names = /./): string[] {
  try {
    return readdirSync(folder).flatMap((name) => (names.test(name) ? path.join(folder, name) : []));
  } catch {
    // Reading it as a file then says what is wrong.
    return [folder];
  }
}

/** It changes with a file's content or a folder's entries. Undefined if there is no such thing. */
function stampOf(file: string): string | undefined {
  try {
    const stats = statSync(file);
    return `${file} ${stats.ino} ${stats.size} ${stats.ctimeMs}`;
  } catch {
    return undefined;
  }
}

function placesOf(variables: Variables): Place[] {
  const bundle = systemBundles.find(stampOf);
  const folders = variables.SSL_CERT_DIR?.split(':').filter(Boolean) ?? [];
  return [
    ...(bundle ? [{ origin: 'system', path: bundle, files: () => [bundle] }] : []),
    ...(stampOf(systemFolder)
      ? [{ origin: 'system', path: systemFolder, files: () => filesIn(systemFolder, hashedName) }]
      : []),
    ...['SSL_CERT_FILE', 'NODE_EXTRA_CA_CERTS'].flatMap((origin) => {
      const file = variables[origin];
      return file ? { origin, path: file, files: () => [file] } : [];
    }),
    ...folders.map((folder) => ({ origin: 'SSL_CERT_DIR', path: folder, files: () => filesIn(folder) })),
  ];
}

function read({ files, ...place }: Place): AuthoritySource {
  let problem = 'it holds no PEM certificate';
  const certificates = files().flatMap((file) => {
    try {
      // A FIFO would block whoever reads it.
      const text = statSync(file).isFile() ? readFileSync(file, 'latin1') : '';
      return text.match(/-----BEGIN [A-Z0-9 ]*CERTIFICATE-----[^-]+-----END [A-Z0-9 ]*CERTIFICATE-----/g) ?? [];
    } catch (error) {
      problem = `it can't be read (${codeOf(error) ?? messageOf(error)})`;
      return [];
    }
  });
  return { ...place, certificates, ...(certificates.length === 0 && { problem }) };
}

/** Which authorities are trusted where no CA is pinned, and where each comes from. */
export function trustedAuthorities(variables: Variables = process.env): AuthoritySource[] {
  // Only some systems have hashed links.
  const sources = placesOf(variables)
    .map(read)
    .filter((each) => each.origin !== 'system' || each.path !== systemFolder || !each.problem);
  return [...sources, { origin: 'Node.js', certificates: [...tls.rootCertificates] }];
}

// Both are cached, because making a context costs more than a handshake does.
let pinned: { ca: string; context: SecureContext } | undefined;
let system: { stamp: string; context: SecureContext } | undefined;

/** The files are looked at every time, so a CA that a policy has just installed counts for the next connection. */
function systemContext(): SecureContext {
  // The system's folder has hundreds of links, and its tools write the bundle anew whenever they change one.
  const stamp = placesOf(process.env)
    .flatMap((place) => (place.path === systemFolder ? [place.path] : place.files()).map(stampOf))
    .join();
  if (system?.stamp !== stamp) {
    const all = trustedAuthorities().flatMap(({ certificates }) => certificates);
    const distinct = new Map(all.map((pem) => [pem.replace(/\s/g, ''), pem]));
    system = { stamp, context: tls.createSecureContext({ ca: [...distinct.values()] }) };
  }
  return system.context;
}

/** `ca` is the PEM text of a pinned CA, or empty. */
export function secureContextFor(ca: string): SecureContext {
  if (ca === '') return systemContext();
  if (pinned?.ca !== ca) pinned = { ca, context: tls.createSecureContext({ ca }) };
  return pinned.context;
}
