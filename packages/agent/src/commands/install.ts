import { existsSync } from 'node:fs';
import { readdir, rm } from 'node:fs/promises';
import { basename } from 'node:path';
import { systemClock as clock, sleep } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { askRunningAgent } from '../control/control-socket.ts';
import type { HostStatus } from '../control/host-control.ts';
import { createRunCommand } from '../host/run-command.ts';
import { notePath } from '../identity/decommission-note.ts';
import { enrolOnce } from '../identity/enrol.ts';
import { identityFile, identityPath } from '../identity/identity-file.ts';
import { proxyPath } from '../identity/proxy-file.ts';
import { dropJournalCopy } from '../installer/journal-copy.ts';
import { ownBundle } from '../installer/releases.ts';
import { installService, removeService, requireRoot, requireSystemd } from '../installer/service.ts';
import { agentUnit, systemctl } from '../installer/units.ts';
import { blobFolder, claimStateFolder, journalFolder } from '../journal/state-folder.ts';
import { permanentRefusals } from '../link/redialler.ts';
import { describeProxy } from './describe-status.ts';
import { keepProxy, type ProxyFlags } from './keep-proxy.ts';
import { defaultStateDir, placeOf } from './place.ts';
import { print } from './print.ts';

interface Options {
  stateDir?: string;
  json?: boolean;
}

const connectMs = 120_000;

/** The service's status, once it has connected to its server. */
async function untilConnected(stateDir: string): Promise<HostStatus & { url: string }> {
  const deadline = clock.elapsed() + connectMs;
  for (;;) {
    const status = await askRunningAgent(stateDir, { command: 'status' }).catch(() => undefined);
    if (status?.connected) return status;
    const failure = status?.failure;
    if (clock.elapsed() > deadline || permanentRefusals.has(failure?.code ?? '')) {
      const reason = failure?.message ?? 'See "journalctl -u trueup-agent".';
      throw new TrueupError('not-connected', `The service is installed, but has not connected. ${reason}`);
    }
    await sleep(clock, 250);
  }
}

export async function install(options: Options & ProxyFlags & { join?: string; name: string }): Promise<void> {
  requireRoot('install');
  requireSystemd();
  const bundle = ownBundle();
  if (!bundle) throw new TrueupError('not-built', 'Only a built agent can be installed. Run "npm run build".');
  const { root, stateDir } = placeOf(options);
  const isNewProxy = await keepProxy(options, stateDir, clock);
  const { name } = await enrolOnce({ token: options.join, name: options.name, store: identityFile(stateDir), clock });
  const run = createRunCommand({ root });
  const hasRestarted = await installService(bundle, stateDir, run);
  if (isNewProxy && !hasRestarted) await systemctl(run, 'restart', agentUnit);
  const status = await untilConnected(stateDir);
  const { url, proxy } = status;
  print(options, { name, url, changed: hasRestarted || isNewProxy, proxy }, [
    `${name} has joined ${url}. The agent runs as trueup-agent.service.`,
    ...describeProxy(status),
    ...status.problems.filter(({ code }) => code === 'proxy-bypassed').map(({ message }) => `Warning: ${message}`),
  ]);
}

/** A server may have been given the same folder, or one inside it. */
const holdsServer = async (folder: string): Promise<boolean> =>
  (await readdir(folder, { recursive: true })).some((each) => basename(each) === 'master.key');

/** --state-dir may name a folder that holds other things too, so only what the agent keeps is deleted. */
async function purge(stateDir: string): Promise<boolean> {
  if (![identityPath(stateDir), notePath(stateDir), proxyPath(stateDir)].some(existsSync)) return false;
  const release = claimStateFolder(stateDir);
  await dropJournalCopy(stateDir);
  await rm(proxyPath(stateDir), { force: true });
  for (const kept of [journalFolder(stateDir), blobFolder(stateDir), identityPath(stateDir), notePath(stateDir)]) {
    await rm(kept, { recursive: true, force: true });
  }
  if (stateDir === defaultStateDir && !(await holdsServer(stateDir))) await rm(stateDir, { recursive: true });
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
