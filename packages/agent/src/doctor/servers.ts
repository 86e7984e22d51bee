// The way from a host to each of its servers. Beyond what `trueup` needs, a host needs a WebSocket to get through.
import type { Clock } from '@trueup/shared/clock';
import { examineServer, wasReached } from '@trueup/shared/doctor/examine-server';
import { type Finding, failed, hasFailed, ok, warning } from '@trueup/shared/doctor/findings';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { timedOut } from '@trueup/shared/outbound/failures';
import { type JoinToken, serversOf } from '@trueup/shared/protocol/join-token';
import type { ProxyStatus } from '../host/host-proxy.ts';
import { authorityOf } from '../identity/enrol.ts';
import { type Identity, serverUrls } from '../identity/identity.ts';
import { type Endpoint, unreachable } from '../transport/http-request.ts';
import { dialWebSocket } from '../transport/web-socket.ts';

/** It hangs up when the server has spoken. A hello would take the running agent's place. */
function examineWebSocket(endpoint: Endpoint, clock: Clock): Promise<Finding> {
  const advice = 'Have every proxy and balancer on the way pass WebSockets.';
  return new Promise((resolve) => {
    const end = (finding: Finding): void => {
      cancel();
      socket.close();
      resolve(finding);
    };
    const fail = (cause: unknown = new Error('it hung up')): void =>
      end(failed('websocket', unreachable(endpoint.url, cause, clock.now()).message, advice));
    // A silent proxy uses up one wait, and the direct way may need another.
    const cancel = clock.after(3 * limits.cliConnectMs, () => fail(timedOut()));
    const socket = dialWebSocket(endpoint, {
      onMessage: () => end(ok('websocket', 'A WebSocket gets through.')),
      onActivity: () => {},
      onClose: fail,
    });
  });
}

async function examineEndpoint(endpoint: Endpoint, whenUntrusted: string, clock: Clock): Promise<Finding[]> {
  const way = await examineServer({ ...endpoint, whenUntrusted }, clock);
  return wasReached(way) && !hasFailed(way) ? [...way, await examineWebSocket(endpoint, clock)] : way;
}

/** A host needs only one of its servers, so while one works, the others' failures are warnings. */
async function examineEach(urls: string[], examine: (url: string) => Promise<Finding[]>): Promise<Finding[]> {
  const all = await Promise.all(urls.map(examine));
  const isServed = !all.every(hasFailed);
  return all.flatMap((findings, at) =>
    findings.map((finding) => ({
      ...finding,
      status: isServed && finding.status === 'failed' ? 'warning' : finding.status,
      server: urls[at],
    })),
  );
}

function describeProxies(proxy: ProxyStatus | undefined): string {
  if (!proxy) return 'no proxy';
  const { https = 'none', http = 'none', noProxy } = proxy;
  return `${https} for https and ${http} for http${noProxy ? ` (not for ${noProxy})` : ''}`;
}

/** Where no proxy is kept, the doctor has its shell's variables, and the agent those of its service. */
export function judgeOwnProxy(doctors: ProxyStatus | undefined, agents: ProxyStatus | undefined): Finding[] {
  const [here, there] = [describeProxies(doctors), describeProxies(agents)];
  if (here === there) return [];
  const message = `The servers are checked with ${here}, but the running agent has ${there}.`;
  return [
    warning('proxy', message, "To check the agent's own way, give the doctor the same proxy variables, or --proxy."),
  ];
}

export function examineOwnServers(identity: Identity, clock: Clock): Promise<Finding[]> {
  const whenUntrusted =
    'If something on the way inspects TLS, exempt the server. If the server was set up anew, run "trueup-agent uninstall --purge", and join again.';
  return examineEach(serverUrls(identity), (url) =>
    examineEndpoint({ url, ca: identity.trust.ca }, whenUntrusted, clock),
  );
}

/** The token's secret is not sent, so none of its uses is spent. */
export function examineTokensServers(token: JoinToken, clock: Clock): Promise<Finding[]> {
  const newToken = 'Make a new token with "trueup join-token create".';
  return examineEach(serversOf(token), async (url) => {
    try {
      return await examineEndpoint({ url, ca: await authorityOf({ ...token, url }) }, newToken, clock);
    } catch (error) {
      if (codeOf(error) === 'wrong-server') return [failed('certificate', messageOf(error), newToken)];
      // Without the authority, only the steps before the certificate can tell why it could not be fetched.
      const way = await examineServer({ url, ca: '', whenUntrusted: newToken }, clock);
      const before = way.filter(({ check }) => check !== 'certificate');
      return hasFailed(before)
        ? before
        : [...before, failed('connection', unreachable(url, error, clock.now()).message)];
    }
  });
}
