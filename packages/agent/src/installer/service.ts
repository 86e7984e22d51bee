import { existsSync } from 'node:fs';
import { readFile, rm } from 'node:fs/promises';
import path from 'node:path';
import { TrueupError } from '@trueup/shared/errors';
import type { RunCommand } from '../host/process/command.ts';
import { writeOwnFile } from '../journal/disk.ts';
import { filesIn, Releases, releasesHome } from './releases.ts';
import { agentUnit, fallbackTimer, fallbackUnit, systemctl, units } from './units.ts';

const unitPath = (name: string): string => path.join('/etc/systemd/system', name);
const systemdRuns = (): boolean => existsSync('/run/systemd/system');

export function requireRoot(command: string): void {
  if (process.geteuid?.() !== 0) throw new TrueupError('not-root', `"trueup-agent ${command}" must be run as root.`);
}

export function requireSystemd(): void {
  if (systemdRuns()) return;
  throw new TrueupError(
    'no-systemd',
    'systemd does not run on this machine. Have its own service manager start "trueup-agent run --join TOKEN".',
  );
}

/** Returns whether any unit changed. */
async function writeUnits(stateDir: string): Promise<boolean> {
  let changed = false;
  for (const [name, text] of Object.entries(units(releasesHome, stateDir))) {
    if ((await readFile(unitPath(name), 'utf8').catch(() => '')) === text) continue;
    await writeOwnFile(unitPath(name), text, 0o644);
    changed = true;
  }
  return changed;
}

/** Makes the agent in `bundle` the service, and starts it. Returns whether something changed, which restarts it. */
export async function installService(bundle: string, stateDir: string, run: RunCommand): Promise<boolean> {
  const releases = new Releases(releasesHome);
  const folder = path.dirname(bundle);
  const isPackaged = existsSync(filesIn(folder).node);
  const release = await releases.stage(isPackaged ? filesIn(folder) : { bundle, node: process.execPath }, run);
  const isNewRelease = (await releases.target('current')) !== release;
  await releases.point('previous', undefined);
  await releases.point('rejected', undefined);
  await releases.point('current', release);
  if (path.dirname(folder) !== releasesHome) await releases.point('source', isPackaged ? folder : undefined);
  const changed = (await writeUnits(stateDir)) || isNewRelease;
  // This also reloads the units.
  await systemctl(run, 'enable', '--quiet', agentUnit);
  await systemctl(run, changed ? 'restart' : 'start', agentUnit);
  await releases.prune();
  return changed;
}

/** Returns whether there was a service. */
export async function removeService(run: RunCommand): Promise<boolean> {
  const present = [fallbackTimer, fallbackUnit, agentUnit].filter((name) => existsSync(unitPath(name)));
  const isLive = present.length > 0 && systemdRuns();
  if (isLive) await systemctl(run, 'stop', ...present);
  if (present.includes(agentUnit)) await systemctl(run, 'disable', '--quiet', '--no-reload', agentUnit);
  for (const name of present) await rm(unitPath(name));
  await rm(releasesHome, { recursive: true, force: true });
  if (isLive) await systemctl(run, 'daemon-reload');
  return present.length > 0;
}
