// What an agent does when its server decommissions it. It first writes a note into its state folder, and from then on
// every start only takes up this work where a crash left it: wipe the state, and tell a server. Nothing that the agent
// manages is touched.
import { rm } from 'node:fs/promises';
import path from 'node:path';
import { backoff, type Clock, sleep } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { type DecommissionNote, writeNote } from '../identity/decommission-note.ts';
import { identityPath } from '../identity/identity-file.ts';
import { proxyPath } from '../identity/proxy-file.ts';
import { flushPath } from '../journal/disk.ts';
import { blobFolder, claimStateFolder, journalFolder } from '../journal/state-folder.ts';
import { request } from '../transport/http-request.ts';
import { dropJournalCopy } from './journal-copy.ts';
import { Releases, releasesHome } from './releases.ts';

export interface DecommissionOptions {
  stateDir: string;
  /** The installed release that this process runs, if it is the service. */
  release?: string | undefined;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
}

/** Half-written keys, the state of custom providers, and the notes and output of commands. Each may hold a secret. */
const otherSecrets = ['.identity.json.new', 'providers', 'running'];

/** --state-dir may name a folder that holds other things too, so only what the agent keeps is deleted. */
async function wipe(stateDir: string): Promise<void> {
  const release = claimStateFolder(stateDir);
  try {
    const others = otherSecrets.map((name) => path.join(stateDir, name));
    for (const kept of [identityPath(stateDir), journalFolder(stateDir), blobFolder(stateDir), ...others])
      await rm(kept, { recursive: true, force: true });
    await dropJournalCopy(stateDir);
    await flushPath(stateDir);
  } finally {
    release();
  }
}

/** False if no server took the receipt in time. */
async function confirm(
  { receipt, urls, ca }: NonNullable<DecommissionNote['owed']>,
  { clock, log, signal }: DecommissionOptions,
): Promise<boolean> {
  const deadline = clock.elapsed() + limits.decommissionConfirmMs;
  for (let attempt = 0; !signal.aborted && clock.elapsed() < deadline; attempt++) {
    for (const url of urls) {
      try {
        const response = await request({ url, ca }, agentPaths.decommissioned, { body: { receipt }, signal });
        if (response.resume().statusCode === 200) return true;
      } catch (error) {
        log.debug({ url }, messageOf(error));
      }
    }
    await sleep(clock, backoff(clock, attempt, 500, 30_000), signal);
  }
  return false;
}

/** The note is on disk, and no engine runs. */
export async function finishDecommission(note: DecommissionNote, options: DecommissionOptions): Promise<void> {
  const { stateDir, release, log } = options;
  // An upgrade's trial would end by starting the previous release, which may not know the note.
  if (release) await new Releases(releasesHome).point('previous', undefined);
  if (!note.isWiped) {
    await wipe(stateDir);
    await writeNote(stateDir, { ...note, isWiped: true });
  }
  log.warn({}, 'This host is decommissioned. Its key, journal and secrets are wiped, and the agent stays stopped.');
  if (!note.owed) return;
  if (!(await confirm(note.owed, options)))
    return log.warn({}, 'No server could be told of that. The next start tries again.');
  // The proxy's login was needed until now.
  await rm(proxyPath(stateDir), { force: true });
  await writeNote(stateDir, { ...note, isWiped: true, owed: undefined });
}
