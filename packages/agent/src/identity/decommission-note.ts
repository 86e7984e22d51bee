import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { codeOf } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { writeOwnFile } from '../journal/disk.ts';

/** What stays in the state folder of a decommissioned host. While it is there, no agent enforces or enrols. */
export interface DecommissionNote {
  name?: string;
  /** When the order came, in RFC 3339. */
  at?: string;
  /** Set once the state is wiped. */
  isWiped?: boolean;
  /** What is needed to tell a server. It is dropped once one has been told. */
  owed?: { receipt: string; urls: string[]; ca: string };
}

export const notePath = (stateDir: string): string => path.join(stateDir, 'decommissioned.json');

/** A note that is damaged still counts. */
export async function readNote(stateDir: string): Promise<DecommissionNote | undefined> {
  try {
    const note: unknown = JSON.parse(await readFile(notePath(stateDir), 'utf8'));
    return isJsonObject(note) ? note : {};
  } catch (error) {
    if (error instanceof SyntaxError) return {};
    // Without the right to read the folder, reading the identity fails next, and says what to do.
    if (['ENOENT', 'ENOTDIR', 'EACCES'].includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}

export function writeNote(stateDir: string, note: DecommissionNote): Promise<void> {
  return writeOwnFile(notePath(stateDir), `${JSON.stringify(note, null, 2)}\n`, 0o600);
}

export function describeNote(stateDir: string, { name = 'This host', at, isWiped, owed }: DecommissionNote): string[] {
  return [
    `${name} was decommissioned${at ? ` at ${at}` : ''}, so the agent enforces nothing and stays stopped.`,
    isWiped
      ? 'Its key, journal and secrets are wiped. What it managed is left as it was.'
      : 'Its state is not fully wiped yet. Starting the agent finishes that.',
    ...(isWiped && owed ? ['No server has been told yet. Starting the agent tries again.'] : []),
    `To let the machine join again, delete ${notePath(stateDir)}${isWiped ? '' : ' after that'}.`,
  ];
}
