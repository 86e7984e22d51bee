// Follows the way to one server as agents and `trueup` take it: the proxy, the name, the connection, the certificate.
// It stops at the first of those that fails, since the rest would only fail for the same cause. It sends no credential.
import { lookup } from 'node:dns/promises';
import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { TLSSocket } from 'node:tls';
import { type Clock, sleep } from '../clock.ts';
import { codeOf, messageOf } from '../errors.ts';
import { limits } from '../limits.ts';
import { trustedAuthorities } from '../outbound/authorities.ts';
import { isUntrusted, networkCause, ProxyError, timedOut } from '../outbound/failures.ts';
import { describeProxy } from '../outbound/proxy-failures.ts';
import { proxyFor } from '../outbound/proxy-settings.ts';
import { send } from '../outbound/send.ts';
import { type Finding, failed, hasFailed, ok, warning } from './findings.ts';
import { type Certificate, dateOf, judgeCertificate, judgeClock, renewCertificate, setTheClock } from './judge.ts';

export interface ServerTarget {
  url: string;
  /** The pinned CA, or empty for the system's authorities. */
  ca: string;
  /** What to do if the server is not one of that CA. */
  whenUntrusted: string;
}

interface Answer {
  status: number;
  body: string;
  /** By the server's clock. NaN if it didn't say. */
  time: number;
  certificate?: (Certificate & { names: string }) | undefined;
  /** The proxy's fault, if the direct way was taken because of it. */
  bypassed?: ProxyError | undefined;
}

const patienceMs = limits.cliConnectMs;
const bodyChars = 4096;

function certificateOf({ socket }: IncomingMessage): Answer['certificate'] {
  const shown = socket instanceof TLSSocket ? socket.getPeerX509Certificate() : undefined;
  return (
    shown && {
      issuer: (shown.issuer ?? 'an unnamed authority').replaceAll('\n', ', '),
      notBefore: Date.parse(shown.validFrom),
      notAfter: Date.parse(shown.validTo),
      names: shown.subjectAltName?.replace(/DNS:|IP Address:/g, '') ?? 'no name',
    }
  );
}

async function ask(url: URL, trust: { ca: string } | { unverified: true }): Promise<Answer> {
  let bypassed: ProxyError | undefined;
  const onBypass = (failure: ProxyError): void => {
    bypassed = failure;
  };
  const patience = { connectMs: patienceMs, silenceMs: patienceMs, deadlineMs: 3 * patienceMs };
  const response = await send(url, { ...trust, ...patience, onBypass });
  const certificate = certificateOf(response);
  let body = '';
  for await (const chunk of response.setEncoding('utf8')) {
    body += chunk;
    if (body.length > bodyChars) break;
  }
  return {
    status: response.statusCode ?? 0,
    body,
    time: Date.parse(response.headers.date ?? ''),
    certificate,
    bypassed,
  };
}

async function examineName(name: string, clock: Clock): Promise<Finding> {
  const answered = new AbortController();
  const silence = sleep(clock, patienceMs, answered.signal).then(() => Promise.reject(timedOut()));
  try {
    const found = await Promise.race([lookup(name, { all: true }), silence]);
    return ok('name', `${name} is ${found.map(({ address }) => address).join(', ')}.`);
  } catch (error) {
    return codeOf(error) === 'ENOTFOUND'
      ? failed(
          'name',
          `The name ${name} is not known.`,
          'Add it to DNS, or give the server a --url that is known here.',
        )
      : failed('name', `No name server answered for ${name}.`, 'Check /etc/resolv.conf, and the way to its servers.');
  } finally {
    answered.abort();
  }
}

async function examineRoute(url: URL, clock: Clock): Promise<Finding[]> {
  let direct = ok('proxy', 'No proxy is used.');
  try {
    const proxy = proxyFor(url);
    // A proxy looks the name up itself.
    if (proxy) return [ok('proxy', `Requests go through ${describeProxy(proxy)}.`)];
  } catch (error) {
    direct = warning('proxy', messageOf(error), 'Correct that variable. Until then, the server is tried directly.');
  }
  const name = url.hostname.replace(/^\[|\]$/g, '');
  return [direct, ...(isIP(name) ? [] : [await examineName(name, clock)])];
}

function judgeReadiness({ status, body }: Answer): Finding {
  if (status === 200 && body.startsWith('ok\n')) {
    // Further lines name faults that don't stop its work.
    const faults = body.slice('ok\n'.length).trim().replaceAll('\n', ' ');
    return faults
      ? warning('ready', `The server is ready, with a fault. ${faults}`)
      : ok('ready', 'The server is ready.');
  }
  try {
    const { detail } = JSON.parse(body);
    if (status === 503 && typeof detail === 'string') return failed('ready', `The server is not ready. ${detail}`);
  } catch {
    // It is not a Trueup server's answer.
  }
  const advice =
    'Check that this is the address of a Trueup server, and that whatever stands in front of it can reach it.';
  return (status >= 500 ? failed : warning)('ready', `/readyz answered with something else (HTTP ${status}).`, advice);
}

const clockFindings = ({ time }: Answer, now: number): Finding[] =>
  Number.isNaN(time) ? [] : [judgeClock(now - time)];

/** `shown` is an unverified answer, which only explains the refusal. */
function judgeRefusedCertificate(error: unknown, shown: Answer, target: ServerTarget, now: number): Finding {
  const { issuer = 'an unknown authority', notBefore = now, notAfter = now, names = '' } = shown.certificate ?? {};
  if (codeOf(error) === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    const advice = 'Use one of those names, or start the server with this address as --url.';
    return failed('certificate', `It is not for ${new URL(target.url).hostname}, but for ${names}.`, advice);
  }
  if (isUntrusted(error)) {
    const pinned = target.ca ? 'the authority that is pinned for this server' : 'an authority that this machine trusts';
    const advice = target.ca
      ? target.whenUntrusted
      : `If it is your company's, add it to the system's trust store. ${target.whenUntrusted}`;
    return failed('certificate', `It is from ${issuer}, which is not ${pinned}.`, advice);
  }
  if (notBefore <= now && now <= notAfter)
    return failed('certificate', `Its authority was refused: ${networkCause(error)}.`);
  const isValidThere = notBefore <= shown.time && shown.time <= notAfter;
  const dates = `It is valid from ${dateOf(notBefore)} to ${dateOf(notAfter)}, and this machine says it is ${dateOf(now)}.`;
  return failed('certificate', dates, isValidThere || now < notBefore ? setTheClock : renewCertificate);
}

const connectionAdvice: Record<string, string> = {
  ECONNREFUSED: 'Start the server, and check its --listen.',
  ETIMEDOUT: 'Check that the server runs, and the firewalls on the way. If only a proxy leads out, set https_proxy.',
};

async function explainFailure(error: unknown, url: URL, target: ServerTarget, clock: Clock): Promise<Finding[]> {
  if (error instanceof ProxyError) return [failed('proxy', error.message)];
  const isCertificate = isUntrusted(error) || /CERT/.test(codeOf(error) ?? '');
  const shown = isCertificate ? await ask(url, { unverified: true }).catch(() => undefined) : undefined;
  if (shown) return [judgeRefusedCertificate(error, shown, target, clock.now()), ...clockFindings(shown, clock.now())];
  const advice = connectionAdvice[codeOf(error) ?? ''] ?? 'Check the address, and the network on the way to it.';
  return [failed('connection', `The server can't be reached: ${networkCause(error)}.`, advice)];
}

function judgeAnswer(answer: Answer, now: number): Finding[] {
  const { bypassed, certificate } = answer;
  const bypassAdvice = 'The server answers without it. Correct the proxy, or add the server to no_proxy.';
  return [
    ...(bypassed ? [warning('proxy', bypassed.message, bypassAdvice)] : []),
    ok('connection', 'The server answers.'),
    certificate
      ? judgeCertificate(certificate, now)
      : warning('certificate', 'Nothing is encrypted.', 'Use an https:// address.'),
    ...clockFindings(answer, now),
    judgeReadiness(answer),
  ];
}

/** Whether requests get through to the server, also if it is not ready. */
export const wasReached = (findings: Finding[]): boolean => findings.some(({ check }) => check === 'ready');

export async function examineServer(target: ServerTarget, clock: Clock): Promise<Finding[]> {
  const url = new URL(`${target.url.replace(/\/+$/, '')}/readyz`);
  const route = await examineRoute(url, clock);
  if (hasFailed(route)) return route;
  const rest = await ask(url, { ca: target.ca }).then(
    (answer) => judgeAnswer(answer, clock.now()),
    (error: unknown) => explainFailure(error, url, target, clock),
  );
  return [...route.filter(({ check }) => !rest.some((later) => later.check === check)), ...rest];
}

/** Downloads and webhooks depend on these, even where the server's CA is pinned. */
export function examineTrustStore(): Finding[] {
  const sources = trustedAuthorities();
  const unusable = sources.flatMap(({ origin, path, problem }) =>
    problem
      ? warning('trust', `${path} (from ${origin}) is of no use: ${problem}.`, 'Correct the file, or what names it.')
      : [],
  );
  const origins = new Set(sources.flatMap(({ origin, problem }) => (problem ? [] : origin)));
  const optOut = warning(
    'trust',
    'NODE_TLS_REJECT_UNAUTHORIZED=0 lets anyone on the way pose as a server whose CA is not pinned. These checks ignore it.',
    "Unset it, and add the CA to the system's trust store.",
  );
  return [
    ok('trust', `Where no CA is pinned, authorities come from: ${[...origins].join(', ')}.`),
    ...unusable,
    ...(process.env.NODE_TLS_REJECT_UNAUTHORIZED === '0' ? [optOut] : []),
  ];
}
