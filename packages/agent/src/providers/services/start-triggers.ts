import { TrueupError } from '@trueup/shared/errors';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import { quoteForShell } from '../../host/process/shell.ts';
import { runTool } from '../common/run-tool.ts';
import type { ProviderContext } from '../provider.ts';
import { dependentsOf } from './affected-units.ts';
import { declaredUnits } from './observe-related.ts';
import { isSocket, isStopped, namesIn, showUnits } from './unit-status.ts';

const line = (verb: string, units: string[]): string =>
  `systemctl --no-ask-password ${verb} -- ${units.map(quoteForShell).join(' ')}`;

/**
 * Starts these sockets, timers and path units afresh, and gives the units that had to restart with them.
 *
 * systemd refuses to start a socket whose service is active, so that is stopped first and started again afterwards,
 * as are the units that stop with either. Each start is tried even if the stop or another start fails, and one shell that
 * outlives the agent does it all: whatever goes wrong in between must not leave a machine without its sshd.
 */
export async function startTriggers(names: string[], context: ProviderContext): Promise<string[]> {
  const triggers = await showUnits(context, names);
  const served = triggers.filter(isSocket).flatMap(({ Triggers }) => namesIn(Triggers));
  const services = (await showUnits(context, [...new Set(served)])).filter((unit) => !isStopped(unit));
  const stopping = [...triggers.filter((unit) => !isStopped(unit)), ...services];
  const declared = declaredUnits(context);
  const resumed = services.filter((unit) => {
    const spec = declared(unit);
    return context.task || typeof spec !== 'object' || (spec.state ?? 'running') === 'running';
  });
  const again = [...resumed.map(({ Id }) => Id), ...(await dependentsOf(stopping, context))];
  const stopped = stopping.map(({ Id }) => Id);
  const script = [
    'status=0',
    ...(stopped.length > 0 ? [`${line('stop', stopped)} || status=$?`] : []),
    `${line('reset-failed', [...names, ...again])} 2>/dev/null`,
    `${line('start', names)} || status=$?`,
    ...(again.length > 0 ? [`${line('start', again)} || status=$?`] : []),
    'exit $status',
  ];
  const result = await runTool(context, ['/bin/sh', '-c', script.join('\n')], { outlive: true });
  if (!succeeded(result)) throw new TrueupError('tool-failed', describeFailure(`Starting ${names.join(', ')}`, result));
  return again;
}
