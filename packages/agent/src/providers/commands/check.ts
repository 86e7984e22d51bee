import { connect } from 'node:net';
import { sleep } from '@trueup/shared/clock';
import { parseDuration } from '@trueup/shared/duration';
import { limits } from '@trueup/shared/limits';
import { displayUrl } from '@trueup/shared/outbound/login';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { CheckSpec } from '@trueup/shared/resources/check';
import pLimit from 'p-limit';
import { getDirectly } from '../../host/http.ts';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import { argvOf, textOf } from '../../host/process/shell.ts';
import { reasonOf } from '../../host/system-error.ts';
import { defineProvider, type ProviderContext } from '../provider.ts';

/** A short timeout must leave time for a name's second address, if its first is dead. */
const attemptMsFor = (timeoutMs: number): number =>
  Math.max(250, Math.min(limits.addressAttemptMs, Math.floor(timeoutMs / 4)));

async function tryHttp(url: string, signal: AbortSignal, attemptMs: number): Promise<string | undefined> {
  const response = await getDirectly(new URL(url), signal, attemptMs);
  response.destroy();
  const { statusCode = 0, statusMessage } = response;
  return statusCode < 400 ? undefined : `${displayUrl(url)} answered ${statusCode} ${statusMessage}.`;
}

function tryTcp(address: string, signal: AbortSignal, attemptMs: number): Promise<undefined> {
  const cut = address.lastIndexOf(':');
  const host = cut < 0 ? '127.0.0.1' : address.slice(0, cut).replace(/^\[(.*)\]$/, '$1');
  return new Promise((resolve, reject) => {
    const port = Number(address.slice(cut + 1));
    const socket = connect({ host, port, signal, autoSelectFamilyAttemptTimeout: attemptMs }).on('error', reject);
    socket.on('connect', () => {
      socket.destroy();
      resolve(undefined);
    });
  });
}

function originOf({ id, spec: { command, http, tcp = '' } }: Resource<CheckSpec>): { resource: string; text: string } {
  if (command !== undefined) return { resource: id, text: textOf(command) };
  return { resource: id, text: http === undefined ? `tcp ${tcp}` : `GET ${displayUrl(http)}` };
}

async function tryOnce(check: Resource<CheckSpec>, context: ProviderContext): Promise<string | undefined> {
  const { command, http, tcp = '', timeout = '10s' } = check.spec;
  const timeoutMs = parseDuration(timeout);
  if (command !== undefined) {
    const result = await context.run({ argv: argvOf(command), timeoutMs, realPipes: true, origin: originOf(check) });
    return succeeded(result) ? undefined : describeFailure('The command', result);
  }
  const attempt = new AbortController();
  const abort = (): void => attempt.abort();
  const cancel = context.clock.after(timeoutMs, abort);
  context.signal.addEventListener('abort', abort);
  try {
    return await (http === undefined ? tryTcp : tryHttp)(http ?? tcp, attempt.signal, attemptMsFor(timeoutMs));
  } catch (error) {
    const reason = attempt.signal.aborted ? `no answer within ${timeout}` : reasonOf(error);
    return `Can't reach ${http === undefined ? tcp : displayUrl(http)}: ${reason}.`;
  } finally {
    cancel();
    context.signal.removeEventListener('abort', abort);
  }
}

async function tryWithRetries(check: Resource<CheckSpec>, context: ProviderContext): Promise<string | undefined> {
  let fault = await tryOnce(check, context);
  for (let left = check.spec.retries ?? 0; fault !== undefined && left > 0; left--) {
    await sleep(context.clock, 1000, context.signal);
    if (context.signal.aborted) break;
    fault = await tryOnce(check, context);
  }
  return fault;
}

/** Each try may be short, so the status names the check for as long as it keeps trying. */
async function probe(check: Resource<CheckSpec>, context: ProviderContext): Promise<string | undefined> {
  if (context.signal.aborted) return 'It was not tried.';
  const end = context.announce?.(originOf(check));
  return tryWithRetries(check, context).finally(end);
}

export const checkProvider = defineProvider<CheckSpec>({
  kind: 'check',
  type: 'check',
  probe: (resources, context) => pLimit(limits.checksAtOnce).map(resources, (check) => probe(check, context)),
  describe: ({ spec: { command, http, tcp } }) =>
    command === undefined ? `Reach ${http === undefined ? tcp : displayUrl(http)}` : `$ ${[command].flat().join(' ')}`,
});
