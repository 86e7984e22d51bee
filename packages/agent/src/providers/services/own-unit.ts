import { readFileSync } from 'node:fs';
import { putTexts, readText } from '../../host/files/whole-files.ts';
import type { ProviderContext } from '../provider.ts';
import { toolOutput } from '../system/run-tool.ts';

/** The service that this process runs in, if any. */
export function ownUnit(): string | undefined {
  return /^\d+:(?:name=systemd)?:.*\/([^/]+\.service)$/m.exec(readFileSync('/proc/self/cgroup', 'utf8'))?.[1];
}

/**
 * An agent that waited for its own restart would die with the notification still owed, and restart for ever. So a
 * timer restarts it once the success is journalled. If it dies sooner, the same operation finds its note.
 */
export async function restartOwnUnit(unit: string, operation: string, context: ProviderContext): Promise<void> {
  const note = `${context.stateDir}/services/own-restart`;
  if ((await readText(context, note)) === operation) return;
  const timer = ['--on-active=5s', '--timer-property=AccuracySec=1s', '--timer-property=RemainAfterElapse=no'];
  await toolOutput(context, [
    'systemd-run',
    '--quiet',
    '--collect',
    ...timer,
    '--',
    'systemctl',
    'restart',
    '--',
    unit,
  ]);
  await putTexts(context, { [note]: operation });
}
