import type { Progress } from '@trueup/shared/api/changes';
import { limits } from '@trueup/shared/limits';
import type { HostQuery } from '../store/hosts/hosts.ts';
import type { Reads } from '../store/store.ts';

/** The namespace's commands that these hosts are running, whatever their state: a converged host may have an abandoned one. */
export async function commandsInProgress(
  { hosts }: Reads<'hosts'>,
  concerned: HostQuery,
  namespace: string,
): Promise<Progress['running']> {
  const query = { ...concerned, connected: true, runsCommandOf: namespace };
  const statuses = await hosts.statuses(query, limits.hostsWithCommandsInProgress);
  const commands = statuses.flatMap(({ name, running = [] }) =>
    running.filter((each) => each.namespace === namespace).map((each) => ({ host: name, ...each })),
  );
  return commands.length > 0 ? commands : undefined;
}
