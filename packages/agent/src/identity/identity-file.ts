import { readdir, readFile } from 'node:fs/promises';
import path from 'node:path';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { writeOwnFile } from '../journal/disk.ts';
import { journalFolder } from '../journal/state-folder.ts';
import { describeNote, readNote } from './decommission-note.ts';
import type { Identity, IdentityStore, PendingIdentity } from './identity.ts';

function isValid(value: unknown): value is PendingIdentity | Identity {
  if (!isJsonObject(value) || !isJsonObject(value.key)) return false;
  const texts = [value.name, value.digestKey, value.key.publicKey, value.key.privateKey];
  if ('credential' in value) {
    if (!isJsonObject(value.trust) || !Array.isArray(value.trust.urls)) return false;
    texts.push(value.credential, value.joinedAt, value.trust.ca, ...value.trust.urls);
  }
  return texts.every((text) => typeof text === 'string');
}

async function load(file: string): Promise<PendingIdentity | Identity | undefined> {
  try {
    const value: unknown = JSON.parse(await readFile(file, 'utf8'));
    if (isValid(value)) return value;
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined;
    if (!(error instanceof SyntaxError)) {
      throw new TrueupError('state-unreadable', `Can't read the host's identity (${messageOf(error)}). Run as root.`);
    }
  }
  throw new TrueupError(
    'identity-damaged',
    `${file} is damaged. Delete it, remove the host with "trueup hosts remove", and join again.`,
  );
}

export const identityPath = (stateDir: string): string => path.join(stateDir, 'identity.json');

export function identityFile(stateDir: string): IdentityStore {
  const file = identityPath(stateDir);
  return {
    async load() {
      const note = await readNote(stateDir);
      if (note) throw new TrueupError('decommissioned', describeNote(stateDir, note).join(' '));
      return load(file);
    },
    async journal() {
      const folder = journalFolder(stateDir);
      return (await readdir(folder).catch(() => [])).length > 0 ? folder : undefined;
    },
    save: (identity) =>
      writeOwnFile(file, `${JSON.stringify(identity, null, 2)}\n`, 0o600).catch((error: unknown) => {
        throw new TrueupError(
          'state-unwritable',
          `Can't write to the state folder ${stateDir} (${codeOf(error) ?? messageOf(error)}). Run as root, or name another with --state-dir.`,
        );
      }),
  };
}
