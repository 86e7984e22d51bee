import type { OpenRollout, Rollout } from '@trueup/shared/api/rollouts';
import { TrueupError } from '@trueup/shared/errors';
import { groupBy } from '@trueup/shared/group-by';
import { ApiError } from './api-errors.ts';
import { Client } from './client.ts';

/** For a route that has no name in its path to get wrong. */
const isMissingRoute = (error: unknown): boolean => error instanceof ApiError && error.status === 404;

/** Release 0.1.0 tells what a rollout waits for only by its `reason` and its soak. */
function summarise({ namespace, id, revision, state, step, reason, soakingUntil, hosts }: Rollout): OpenRollout {
  const byStatus = groupBy(hosts, ({ status }) => status);
  const named = (status: 'waiting' | 'failed'): string[] => byStatus.get(status)?.map(({ name }) => name) ?? [];
  const running = soakingUntil
    ? ({ for: 'soak', message: 'It waits for the soak.', until: soakingUntil } as const)
    : ({ for: 'step', message: reason ?? 'It waits for the hosts of its step.' } as const);
  return {
    ...{ namespace, kind: 'apply', id, revision, state, step, canaryStep: step === 1 },
    waits: state === 'paused' ? { for: 'resume', message: reason ?? 'It is paused.' } : running,
    hosts: Object.fromEntries([...byStatus].map(([status, alike]) => [status, alike.length])),
    waiting: named('waiting'),
    failed: named('failed'),
  };
}

async function askEachNamespace({ config }: Client, namespaces: string[]): Promise<OpenRollout[]> {
  const open: OpenRollout[] = [];
  for (const namespace of namespaces) {
    const { rollout } = await new Client(config, namespace).call('GET /namespaces/:namespace/rollout');
    if (rollout?.state === 'running' || rollout?.state === 'paused') open.push(summarise(rollout));
  }
  return open;
}

/** In one namespace, or in all that the token reaches. It also works with a server of release 0.1.0. */
export async function readOpenRollouts(client: Client, namespace?: string): Promise<OpenRollout[]> {
  try {
    const { rollouts } = await client.call('GET /rollouts');
    return rollouts.filter((each) => namespace === undefined || each.namespace === namespace);
  } catch (error) {
    if (!isMissingRoute(error)) throw error;
    return askEachNamespace(client, namespace ? [namespace] : (await client.call('GET /whoami')).namespaces);
  }
}

/** Release 0.1.0 would refuse `what` with a riddle, or overlook it and act on more than was meant. */
export async function requireSteering(client: Client, what: string): Promise<void> {
  await client.call('GET /rollouts').catch((error: unknown) => {
    if (!isMissingRoute(error)) throw error;
    throw new TrueupError('old-server', `This server is too old for ${what}. Upgrade it. Nothing was changed.`);
  });
}
