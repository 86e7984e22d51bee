import type { Fault } from '@trueup/shared/api/health';
import { codeOf } from '@trueup/shared/errors';
import type { Client } from './client.ts';

export async function readServerFaults(client: Client): Promise<Fault[]> {
  try {
    return (await client.call('GET /health')).faults;
  } catch (error) {
    // A server of 0.1.0 has no such route.
    if (codeOf(error) === 'not-found') return [];
    throw error;
  }
}
