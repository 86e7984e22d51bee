// Where `install` keeps the host's proxy: beside its key, readable by root alone, and outside every release and unit.
import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { useKeptProxy } from '../host/host-proxy.ts';
import { writeOwnFile } from '../journal/disk.ts';

/** An empty one says that the host has no proxy, whatever the agent's environment holds. */
export type KeptProxy = Partial<Record<'http_proxy' | 'https_proxy' | 'no_proxy', string | undefined>>;

export const proxyPath = (stateDir: string): string => path.join(stateDir, 'proxy.json');

export async function readKeptProxy(stateDir: string): Promise<KeptProxy | undefined> {
  const file = proxyPath(stateDir);
  try {
    const value: unknown = JSON.parse(await readFile(file, 'utf8'));
    if (isJsonObject(value) && Object.values(value).every((text) => typeof text === 'string')) return value;
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined;
    // A syntax error's message would quote the password.
    if (!(error instanceof SyntaxError)) {
      throw new TrueupError('state-unreadable', `Can't read the host's proxy (${messageOf(error)}). Run as root.`);
    }
  }
  throw new TrueupError('proxy-damaged', `${file} is damaged. Delete it, and run "trueup-agent install --proxy URL".`);
}

export function writeKeptProxy(stateDir: string, kept: KeptProxy): Promise<void> {
  return writeOwnFile(proxyPath(stateDir), `${JSON.stringify(kept, null, 2)}\n`, 0o600);
}

/** Every command that reaches the network, or runs what may, calls this first. */
export async function loadKeptProxy(stateDir: string): Promise<void> {
  const kept = await readKeptProxy(stateDir);
  if (kept) useKeptProxy(kept);
}
