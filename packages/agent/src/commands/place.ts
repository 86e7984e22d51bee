import { realpathSync } from 'node:fs';
import path from 'node:path';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { makeFolders } from '@trueup/shared/make-folders';

export interface PlaceOptions {
  root?: string;
  stateDir?: string;
}

/** Where an agent works, and where it keeps its state. */
export interface Place {
  root: string;
  stateDir: string;
}

export const defaultStateDir = '/var/lib/trueup';

export function placeOf({ root = '/', stateDir }: PlaceOptions, { makeRoot = false } = {}): Place {
  try {
    if (root === '') throw new Error('empty');
    if (makeRoot) makeFolders(root);
    const realRoot = realpathSync(root);
    return { root: realRoot, stateDir: path.resolve(stateDir || path.join(realRoot, defaultStateDir)) };
  } catch (error) {
    throw new TrueupError('invalid-root', `Can't use ${JSON.stringify(root)} as --root (${codeOf(error) ?? 'empty'}).`);
  }
}
