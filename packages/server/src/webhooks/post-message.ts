import http from 'node:http';
import https from 'node:https';
import { formatDuration } from '@trueup/shared/duration';
import { limits } from '@trueup/shared/limits';
import type { Message } from './message.ts';

/** Resolves with the status. It follows no redirect, and keeps nothing of the answer. */
export function postMessage({ url, headers, body }: Message, signal: AbortSignal): Promise<number> {
  return new Promise((resolve, reject) => {
    const address = new URL(url);
    const request = (address.protocol === 'https:' ? https : http).request(address, {
      method: 'POST',
      headers,
      signal,
    });
    const late = (): void => void request.destroy(new Error(`no answer within ${formatDuration(limits.webhookMs)}`));
    const timer = setTimeout(late, limits.webhookMs);
    request.on('response', (response) => {
      response.on('error', () => {}).on('close', () => resolve(response.statusCode ?? 0));
      response.resume();
    });
    request.on('error', reject).on('close', () => clearTimeout(timer));
    request.end(body);
  });
}
