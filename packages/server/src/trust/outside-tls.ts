import type { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { sha256 } from '@trueup/shared/digest';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { certificatesIn } from '@trueup/shared/protocol/fingerprint';
import type { KeyedCertificate } from './certificates.ts';

export interface TlsFlags {
  /** Files with the operator's own certificate, followed by its intermediates, and with its key. */
  tlsCert?: string;
  tlsKey?: string;
  /** A file of authorities that agents are to trust, besides the fleet's. */
  tlsCa?: string;
  /** A proxy in front does the TLS. */
  plainHttp?: boolean;
}

/** What the operator brings in place of the fleet's CA, or besides it. */
export interface OutsideTls {
  own?: KeyedCertificate;
  ca: string;
  /** For join tokens: the root that vouches for the server; empty for the system's. Absent: the fleet's CA does. */
  anchor?: string;
}

const invalid = (message: string): TrueupError => new TrueupError('invalid-tls', message);

function read(flag: string, file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw invalid(`${flag} ${file} can't be read (${codeOf(error)}).`);
  }
}

function readCertificates(flag: string, file: string): X509Certificate[] {
  const certificates = certificatesIn(read(flag, file));
  if (certificates.length === 0) throw invalid(`${flag} ${file} holds no PEM certificate.`);
  return certificates;
}

// Written anew, since the same file may contain a private key, and the authorities are public.
const pemOf = (certificates: X509Certificate[]): string => certificates.map(String).join('');

const issued = (issuer: X509Certificate, subject: X509Certificate): boolean =>
  subject.issuer === issuer.subject && subject.verify(issuer.publicKey);

/** A joining agent trusts the root alone, so the server must send every certificate below it. */
function chainTo(
  roots: X509Certificate[],
  leaf: X509Certificate,
  pool: X509Certificate[],
): { chain: X509Certificate[]; root?: X509Certificate } {
  const chain: X509Certificate[] = [];
  for (let top: X509Certificate | undefined = leaf; top; ) {
    const subject: X509Certificate = top;
    chain.push(subject);
    const root = roots.find((each) => issued(each, subject));
    if (root) return { chain, root };
    top = pool.find((each) => !chain.includes(each) && issued(each, subject));
  }
  return { chain };
}

function checkOwn(own: KeyedCertificate, leaf: X509Certificate, now: number): void {
  if (Date.parse(leaf.validTo) < now || Date.parse(leaf.validFrom) > now) {
    throw invalid(`--tls-cert is valid only from ${leaf.validFrom} to ${leaf.validTo}.`);
  }
  try {
    createSecureContext({ cert: own.certificate, key: own.privateKey });
  } catch (error) {
    throw invalid(`--tls-key is not the key of --tls-cert, or has a passphrase (${messageOf(error)}).`);
  }
}

/** Reads the files, and refuses any that agents could not connect with. */
export function readOutsideTls({ tlsCert, tlsKey, tlsCa, plainHttp }: TlsFlags, now: number): OutsideTls {
  if ((tlsCert === undefined) !== (tlsKey === undefined)) throw invalid('Give --tls-cert and --tls-key together.');
  if (tlsCert !== undefined && plainHttp) throw invalid('Give --tls-cert or --plain-http, and not both.');
  const authorities = tlsCa === undefined ? [] : readCertificates('--tls-ca', tlsCa);
  const roots = authorities.filter((each) => issued(each, each));
  if (tlsCa !== undefined && roots.length === 0)
    throw invalid(`--tls-ca ${tlsCa} holds no root, only what others signed.`);
  const ca = pemOf(authorities);
  const anchorOf = (root: X509Certificate | undefined): string => (root ? sha256(root.raw) : '');
  if (tlsCert === undefined || tlsKey === undefined) return { ca, anchor: plainHttp ? anchorOf(roots[0]) : undefined };

  const given = readCertificates('--tls-cert', tlsCert);
  const leaf = given[0] as X509Certificate;
  const { chain, root } = chainTo(roots, leaf, [...given, ...authorities]);
  if (tlsCa !== undefined && !root) throw invalid(`No root in --tls-ca ${tlsCa} vouches for --tls-cert ${tlsCert}.`);
  const own = { certificate: pemOf(root ? chain : given), privateKey: read('--tls-key', tlsKey) };
  checkOwn(own, leaf, now);
  return { own, ca, anchor: anchorOf(root) };
}
