import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { randomId, sha256 } from '@trueup/shared/digest';
import type { CompiledSite } from './compiled-site.ts';

export interface Cached {
  /** A digest of the inputs that compiling read. */
  inputs: string;
  site: CompiledSite;
}

const cacheFile = (stateDir: string): string => path.join(stateDir, 'compiled');

// The file is a line with the key, a line with the digest of the rest, and JSON. It is never flushed: one that a crash
// damaged fails its digest, and is compiled again.
const headerOf = (key: string, body: Uint8Array | string): string => `${key}\n${sha256(body)}\n`;

export function readCache(stateDir: string, key: string): Cached | undefined {
  try {
    const bytes = readFileSync(cacheFile(stateDir));
    const bodyStart = headerOf(key, '').length;
    const body = bytes.subarray(bodyStart);
    return bytes.toString('utf8', 0, bodyStart) === headerOf(key, body) ? JSON.parse(body.toString()) : undefined;
  } catch {
    return undefined;
  }
}

/** A cache that can't be written costs only time. A state folder that can't be is reported by the run itself. */
export function writeCache(stateDir: string, key: string, cached: Cached): void {
  const body = JSON.stringify(cached);
  const temporary = `${cacheFile(stateDir)}.${randomId()}`;
  try {
    // It can hold secrets, as the journal beside it does.
    writeFileSync(temporary, headerOf(key, body) + body, { mode: 0o600, flag: 'wx' });
    renameSync(temporary, cacheFile(stateDir));
  } catch {
    rmSync(temporary, { force: true });
  }
}
