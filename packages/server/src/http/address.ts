import { isIP } from 'node:net';
import { hostname } from 'node:os';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';

export interface ListenAddress {
  host: string;
  port: number;
}

const isWildcard = (host: string): boolean => host === '0.0.0.0' || host === '::';

export function parseListen(text = '0.0.0.0:8443'): ListenAddress {
  const [, bracketed, plain, port] = /^(?:(?:\[(.+)\]|([^:]*)):)?(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535) {
    throw new TrueupError(
      'invalid-listen',
      `--listen "${text}" is not HOST:PORT. Write it like 0.0.0.0:8443 or [::1]:8443.`,
    );
  }
  return { host: bracketed || plain || '0.0.0.0', port: Number(port) };
}

export function parseServerUrl(text: string, plainHttp = false): string {
  if (!URL.canParse(text) || !['https:', plainHttp && 'http:'].includes(new URL(text).protocol)) {
    throw new TrueupError(
      'invalid-url',
      `--url "${text}" is not an https address. Write it like https://trueup.example.test:8443.`,
    );
  }
  return new URL(text).origin;
}

export function defaultUrl({ host, port }: ListenAddress, plainHttp = false): string {
  const name = isWildcard(host) ? hostname() : host;
  return `${plainHttp ? 'http' : 'https'}://${name.includes(':') ? `[${name}]` : name}:${port}`;
}

export function checkProxy(text: string): void {
  const [, address = '', bits] = /^([^/]*)(?:\/([1-9]\d*))?$/.exec(text) ?? [];
  if (isIP(address) !== 0 && Number(bits ?? 0) <= (isIP(address) === 4 ? 32 : 128)) return;
  throw new TrueupError('invalid-proxy', `--trusted-proxy "${text}" is not an address or a range like 10.0.0.0/8.`);
}

/** The names by which a client may know this server. */
export function certificateNames({ host }: ListenAddress, urls: string[]): string[] {
  const named = urls.map((url) => new URL(url).hostname.replace(/^\[|\]$/g, ''));
  return [...new Set([...named, ...(isWildcard(host) ? [] : [host]), hostname(), 'localhost', '127.0.0.1', '::1'])];
}

export function listenFailure({ host, port }: ListenAddress, error: unknown): TrueupError {
  const causes: Record<string, string> = {
    EADDRINUSE: 'the port is in use. Stop what holds it, or choose another with --listen',
    EACCES: 'that port needs privileges. Choose one above 1023 with --listen',
    EADDRNOTAVAIL: 'this machine has no such address',
    ENOTFOUND: 'that name does not resolve',
  };
  return new TrueupError(
    'cannot-listen',
    `The server can't listen on ${host}:${port}: ${causes[codeOf(error) ?? ''] ?? messageOf(error)}.`,
  );
}
