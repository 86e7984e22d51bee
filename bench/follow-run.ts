import type { Run, RunHost } from '@trueup/shared/api/runs';
import type { adminApi } from '../test/support/admin-api.ts';

/** Starts a command on every host and follows it, as `trueup run` does. It resolves with the last stored result. */
export async function runOnAll({ call }: ReturnType<typeof adminApi>, command: string[]): Promise<RunHost[]> {
  const { id }: Pick<Run, 'id'> = await call('POST /namespaces/default/runs', { target: 'all', command });
  const results: RunHost[] = [];
  for (let position = 0, done = false; !done; ) {
    const reply = await call(`GET /runs/${id}/results?after=${position}&wait=30s`);
    results.push(...reply.hosts);
    ({ position, done } = reply);
  }
  return results;
}
