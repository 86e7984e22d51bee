import { TrueupError } from '../errors.ts';
import { decodeJoinToken } from './join-token.ts';
import { agentPaths } from './transport.ts';

/**
 * One shell line that installs the agent from the server and joins it. Only the CA's certificate is fetched
 * unverified, and it is checked against the token's fingerprint, so the line lasts as long as its token does.
 * It holds no ": " and no " #", so it can stand unquoted in cloud-init's YAML.
 */
export function bootstrapLine(token: string): string {
  const { url, fingerprint } = decodeJoinToken(token);
  if (!url.startsWith('https://')) {
    throw new TrueupError('no-tls', `A download from ${url} can't be verified. Give the server an https --url.`);
  }
  const base = url.replace(/\/+$/, '') + agentPaths.bootstrap;
  const curl = 'curl -fsSg --retry 9 --retry-connrefused';
  const pinAuthority = [
    `${curl} -k --max-filesize 65536 -o ca.der "$0/authority/${fingerprint}"`,
    `echo "${fingerprint}  ca.der" | sha256sum -c --quiet`,
    '(echo -----BEGIN CERTIFICATE-----; base64 -w64 ca.der; echo -----END CERTIFICATE-----) >ca.pem',
  ];
  const steps = [
    'd=$(mktemp -d)',
    'trap "rm -r \\"$d\\"" EXIT',
    'cd "$d"',
    ...(fingerprint ? pinAuthority : []),
    `${curl}${fingerprint ? ' --cacert ca.pem --capath .' : ''} -o install.sh "$0/install.sh"`,
    'sh install.sh "$0" "$@"',
  ];
  return `sh -ec '${steps.join('; ')}' '${base.replaceAll("'", '%27')}' ${token}`;
}
