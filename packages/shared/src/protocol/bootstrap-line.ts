import { TrueupError } from '../errors.ts';
import { decodeJoinToken, serversOf } from './join-token.ts';
import { agentPaths } from './transport.ts';

/**
 * One shell line that installs the agent from the first server that answers, and joins. Only the CA's certificate is fetched
 * unverified, and it is checked against the token's fingerprint, so the line lasts as long as its token does.
 * It holds no ": " and no " #", so it can stand unquoted in cloud-init's YAML.
 */
export function bootstrapLine(token: string): string {
  const decoded = decodeJoinToken(token);
  const { url, fingerprint } = decoded;
  if (!url.startsWith('https://')) {
    throw new TrueupError('no-tls', `A download from ${url} can't be verified. Give the server an https --url.`);
  }
  const bases = serversOf(decoded).map(
    (each) => each.replace(/\/+$/, '').replaceAll("'", '%27') + agentPaths.bootstrap,
  );
  // This only chooses where to ask. Nothing that comes back is kept.
  const firstThatAnswers = 'set -f; for b in $0; do curl -fsgk -m 10 -o /dev/null "$b/install.sh" && break; done';
  // Without -y, curl waits for ever on a server that has frozen.
  const curl = 'curl -fsSg -y 60 --retry 9 --retry-connrefused';
  const pinAuthority = [
    `${curl} -k --max-filesize 65536 -o ca.der "$b/authority/${fingerprint}"`,
    // BusyBox has no --quiet, and must get as far as the script, which says why the agent can't run there.
    `echo "${fingerprint}  ca.der" | sha256sum -c >/dev/null`,
    '(echo -----BEGIN CERTIFICATE-----; base64 -w64 ca.der; echo -----END CERTIFICATE-----) >ca.pem',
  ];
  const steps = [
    bases.length > 1 ? firstThatAnswers : 'b=$0',
    'd=$(mktemp -d)',
    'trap "rm -r \\"$d\\"" EXIT',
    'cd "$d"',
    ...(fingerprint ? pinAuthority : []),
    `${curl}${fingerprint ? ' --cacert ca.pem --capath .' : ''} -o install.sh "$b/install.sh"`,
    'sh install.sh "$b" "$@"',
  ];
  return `sh -ec '${steps.join('; ')}' '${bases.join(' ')}' ${token}`;
}
