import { createHmac } from 'node:crypto';
import type { FleetEvent } from '@trueup/shared/api/activity';
import { limits } from '@trueup/shared/limits';
import { ConnectionPool } from '@trueup/shared/outbound/route';
import { send } from '@trueup/shared/outbound/send';
import { productVersion } from '@trueup/shared/version';

export const secretPrefix = 'whsec_';

export interface Target {
  url: string;
  secret: string;
}

export interface Message {
  url: string;
  headers: Record<string, string>;
  body: string;
}

/** The time is signed too, so that a receiver can refuse a message that someone recorded and sends again. */
export function signedMessage({ url, secret }: Target, event: FleetEvent, now: number): Message {
  // A restored store gives out event ids again, so an id alone would make a new event look like a repeat.
  const id = `event_${event.id}_${Date.parse(event.at)}`;
  const seconds = String(Math.floor(now / 1000));
  const body = JSON.stringify(event);
  const key = Buffer.from(secret.slice(secretPrefix.length), 'base64');
  const headers = {
    'content-type': 'application/json',
    'user-agent': `trueup/${productVersion}`,
    'webhook-id': id,
    'webhook-timestamp': seconds,
    'webhook-signature': `v1,${createHmac('sha256', key).update(`${id}.${seconds}.${body}`).digest('base64')}`,
  };
  return { url, headers, body };
}

const pool = new ConnectionPool();

/** Resolves with the status. It follows no redirect, and keeps nothing of the answer. */
export async function postMessage({ url, headers, body }: Message, signal: AbortSignal): Promise<number> {
  const options = { method: 'POST', headers, body, signal, pool, silenceMs: 0, deadlineMs: limits.webhookMs };
  const response = await send(new URL(url), { ...options, allowsOptOut: true });
  await new Promise((resolve) =>
    response
      .on('error', () => {})
      .on('close', resolve)
      .resume(),
  );
  return response.statusCode ?? 0;
}
