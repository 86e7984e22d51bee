import { limits } from '@trueup/shared/limits';
import { roleOf, type SiteFiles, sourceFiles } from '../site/site-files.ts';
import { listingPath } from '../site/tree-listing.ts';
import type { RevisionFile } from './compiler.ts';

/** Whether compiling reads the file, and not just its digest. */
export function needsBytes(path: string, size: number): boolean {
  if (path === listingPath) return true;
  return path.startsWith('files/') ? size <= limits.inlineFileBytes : roleOf(path) !== 'ignored';
}

export function revisionFiles(files: SiteFiles): RevisionFile[] {
  return sourceFiles(files).map(({ bytes, ...file }) =>
    bytes && needsBytes(file.path, file.size) ? { ...file, bytes } : file,
  );
}
