import type { CommandEntry, HostStatus } from '@trueup/shared/api/hosts';
import { policyName } from '@trueup/shared/api/wording';
import { groupBy } from '@trueup/shared/group-by';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { count, naturalOrder } from '../wording.ts';
import { HostLinks } from './links.tsx';
import { Notice } from './notice.tsx';
import { useShowMore } from './show-more.tsx';
import { Message, ResourceName } from './texts.tsx';
import { Ago } from './time.tsx';

function CommandNotice({ command, hosts }: { command: CommandEntry; hosts?: string[] }): VNode {
  const { resource, since, abandoned } = command;
  const isOnMany = hosts !== undefined && hosts.length > 1;
  return (
    <Notice status={abandoned ? 'kept' : 'running'}>
      <strong>
        <ResourceName id={resource} /> is running{isOnMany && ` on ${count(hosts.length, 'host')}`}
      </strong>{' '}
      <span class="muted">
        in {policyName(command)}, {isOnMany && 'first '}started <Ago at={since} />
        {abandoned && '. Its change was undone, so nothing waits for it. It ends by itself, or at its timeout.'}
      </span>
      {!isOnMany && <Message code text={command.command} />}
      {hosts && <HostLinks names={hosts} first={5} />}
    </Notice>
  );
}

/** The commands that one host is running. */
export function HostCommands({ host }: { host: HostStatus }): VNode {
  return (
    <>
      {host.running?.map((command) => (
        <CommandNotice command={command} />
      ))}
    </>
  );
}

/** The commands that are running in the fleet, oldest first. Hosts that run the same one share a notice. */
export function FleetCommands({ hosts }: { hosts: HostStatus[] }): VNode {
  const groups = useMemo(() => {
    const all = hosts.flatMap(({ name, running = [] }) => running.map((command) => ({ name, command })));
    all.sort((a, b) => Date.parse(a.command.since) - Date.parse(b.command.since));
    return [...groupBy(all, ({ command }) => `${policyName(command)} ${command.abandoned} ${command.resource}`)];
  }, [hosts]);
  const [shown, more] = useShowMore(groups, 3);
  return (
    <>
      {shown.map(([key, group]) => (
        <CommandNotice
          key={key}
          command={group[0].command}
          hosts={[...new Set(group.map(({ name }) => name))].sort(naturalOrder)}
        />
      ))}
      {more}
    </>
  );
}
