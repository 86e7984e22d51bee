import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { systemClock as clock, sleep } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { askRunningAgent } from '../control/control-socket.ts';
import { createRunCommand } from '../host/run-command.ts';
import { notePath } from '../identity/decommission-note.ts';
import { enrolOnce } from '../identity/enrol.ts';
import { identityFile, identityPath } from '../identity/identity-file.ts';
import { dropJournalCopy } from '../installer/journal-copy.ts';
import { ownBundle } from '../installer/releases.ts';
import { installService, removeService, requireRoot, requireSystemd } from '../installer/service.ts';
import { blobFolder, claimStateFolder, journalFolder } from '../journal/state-folder.ts';
import { permanentRefusals } from '../link/redialler.ts';
import { defaultStateDir, placeOf } from './place.ts';
import { print } from './print.ts';

interface Options {
  stateDir?: string;
  json?: boolean;
}

const connectMs = 120_000;

/** The address of the server, once the service has connected to it. */
async function untilConnected(stateDir: string): Promise<string> {
  const deadline = clock.elapsed() + connectMs;
  for (;;) {
    const status = await askRunningAgent(stateDir, { command: 'status' }).catch(() => undefined);
    if (status?.connected) return status.url;
    const failure = status?.failure;
    if (clock.elapsed() > deadline || permanentRefusals.has(failure?.code ?? '')) {
      const reason = failure?.message ?? 'See "journalctl -u trueup-agent".';
      throw new TrueupError('not-connected', `The service is installed, but has not connected. ${reason}`);
    }
    await sleep(clock, 250);
  }
}

export async function install(options: Options & { join?: string; name: string }): Promise<void> {
  requireRoot('install');
  requireSystemd();
  const bundle = ownBundle();
  if (!bundle) throw new TrueupError('not-built', 'Only a built agent can be installed. Run "npm run build".');
  const { root, stateDir } = placeOf(options);
  const { name } = await enrolOnce({ token: options.join, name: options.name, store: identityFile(stateDir), clock });
  const changed = await installService(bundle, stateDir, createRunCommand({ root }));
  const url = await untilConnected(stateDir);
  print(options, { name, url, changed }, [`${name} has joined ${url}. The agent runs as trueup-agent.service.`]);
}

/** --state-dir may name a folder that holds other things too, so only what the agent keeps is deleted. */
async function purge(stateDir: string): Promise<boolean> {
  if (![identityPath(stateDir), notePath(stateDir)].some(existsSync)) return false;
  const release = claimStateFolder(stateDir);
  await dropJournalCopy(stateDir);
  for (const kept of [journalFolder(stateDir), blobFolder(stateDir), identityPath(stateDir), notePath(stateDir)]) {
    await rm(kept, { recursive: true, force: true });
  }
  if (stateDir === defaultStateDir) await rm(stateDir, { recursive: true });
  release();
  return true;
}

export async function uninstall(options: Options & { purge?: boolean }): Promise<void> {
  requireRoot('uninstall');
  const { root, stateDir } = placeOf(options);
  const removed = await removeService(createRunCommand({ root }));
  const purged = options.purge === true && (await purge(stateDir));
  print(options, { removed, purged }, [
    removed ? 'The service is stopped and removed.' : 'No service was installed.',
    ...(purged ? ['The key and the journal are deleted. Remove the host with "trueup hosts remove".'] : []),
    ...(removed && !options.purge ? [`The key and the journal stay in ${stateDir}. --purge deletes them.`] : []),
  ]);
}
