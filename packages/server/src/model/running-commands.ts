import type { CommandEntry } from '@trueup/shared/api/hosts';
import type { HostSummary } from './host.ts';
import { timestamp } from './timestamp.ts';

/**
 * The commands that the host is running now. What it reported on an earlier connection may have ended long ago, so
 * there are none until the present connection has brought a checkpoint.
 */
export function commandsOf({ server, seq, report }: HostSummary): CommandEntry[] | undefined {
  const running = server !== null && seq > 0 ? report?.agent.running : undefined;
  if (!running?.length) return undefined;
  return running.map(({ namespace, policy, resource, command, since, abandoned = false }) => ({
    namespace,
    policy,
    resource,
    command,
    since: timestamp(since),
    abandoned,
  }));
}

/** `exec:migrate is running.` It has no age, so that it stays true where it is stored. */
export function nameCommands(commands: CommandEntry[]): string | undefined {
  const [first, ...others] = new Set(commands.map(({ resource }) => resource));
  if (first === undefined) return undefined;
  return others.length === 0 ? `${first} is running.` : `${first} and ${others.length} more are running.`;
}

/** Why a host has yet to converge in a namespace: it names the commands that the host waits for. */
export function convergingMessage(host: HostSummary, namespace: string): string {
  const awaited = commandsOf(host)?.filter((each) => each.namespace === namespace && !each.abandoned);
  return nameCommands(awaited ?? []) ?? 'It is converging.';
}
