import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { displayUrl } from '@trueup/shared/outbound/login';
import { productVersion } from '@trueup/shared/version';
import { reasonOf } from './system-error.ts';

const common = { headers: { 'user-agent': `trueup-agent/${productVersion}`, accept: '*/*' }, allowsOptOut: true };

// The outbound layer is loaded at the first request, because most runs of `trueup local` make none.

/** A health check is about what this host itself can reach, and a proxy would answer in the service's place. */
export async function getDirectly(url: URL, signal: AbortSignal, addressAttemptMs: number): Promise<IncomingMessage> {
  const { send } = await import('@trueup/shared/outbound/send');
  return send(url, { ...common, signal, addressAttemptMs, direct: true, connectMs: 0, silenceMs: 0 });
}

async function openDownload(first: string, signal: AbortSignal, silenceMs: number): Promise<IncomingMessage> {
  const { getFollowing } = await import('@trueup/shared/outbound/redirects');
  const { proxyThatMayAnswer } = await import('@trueup/shared/outbound/proxy-failures');
  const { url, response } = await getFollowing(new URL(first), { ...common, signal, silenceMs, connectMs: silenceMs });
  if (response.statusCode === 200) return response;
  response.destroy();
  const proxy = proxyThatMayAnswer(url);
  throw new Error(`the server${proxy ? ` or ${proxy}` : ''} answered ${response.statusCode} ${response.statusMessage}`);
}

/** The body, as it arrives. It throws at the end if the digest is wrong, so use nothing of it before then. */
export async function* download(
  { url, sha256 }: { url: string; sha256: string },
  stop: AbortSignal,
  silenceMs: number = limits.downloadSilenceMs,
): AsyncGenerator<Uint8Array> {
  const deadline = AbortSignal.timeout(limits.downloadMs);
  const hash = createHash('sha256');
  let size = 0;
  try {
    for await (const chunk of await openDownload(url, AbortSignal.any([stop, deadline]), silenceMs)) {
      size += chunk.length;
      if (size > limits.downloadBytes) throw new Error(`it has more than ${limits.downloadBytes} bytes`);
      hash.update(chunk);
      yield chunk;
    }
  } catch (error) {
    const reason = deadline.aborted ? 'it took too long' : reasonOf(error);
    throw new TrueupError('download-failed', `Can't download ${displayUrl(url)}: ${reason}.`, { cause: error });
  }
  const digest = hash.digest('hex');
  if (digest === sha256.toLowerCase()) return;
  throw new TrueupError(
    'wrong-digest',
    `${displayUrl(url)} has the SHA-256 ${digest}, not ${sha256}. It was not used.`,
  );
}
