import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { onTestFinished } from 'vitest';
import type { Operator } from './operator.ts';

/** A request to the admin API that the test sends, and whose reply it reads, at its own pace. */
export function openRequest({ config }: Pick<Operator, 'config'>, line: string, headers: Record<string, string> = {}) {
  const [method, path] = line.split(' ');
  const options = { method, ca: config.ca, headers: { authorization: `Bearer ${config.token}`, ...headers } };
  const sent = request(`${config.url}/api/v1${path}`, options);
  onTestFinished(() => void sent.destroy());
  const response = new Promise<IncomingMessage>((resolve, reject) => sent.on('response', resolve).on('error', reject));
  response.catch(() => {});
  return { sent, response };
}
