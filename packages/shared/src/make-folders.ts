import { mkdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { codeOf } from './errors.ts';

function makeOne(folder: string, mode: number | undefined): void {
  try {
    mkdirSync(folder, { mode });
  } catch (error) {
    if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) throw error;
  }
}

/**
 * Makes a folder with this mode, and its missing parents with the default one. For paths that a user gives:
 * Node's own recursive mkdir never returns for one under /proc.
 */
export function makeFolders(folder: string, mode?: number): void {
  try {
    makeOne(folder, mode);
  } catch (error) {
    if (codeOf(error) !== 'ENOENT' || path.dirname(folder) === folder) throw error;
    makeFolders(path.dirname(folder));
    makeOne(folder, mode);
  }
}
