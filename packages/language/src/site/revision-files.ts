import { limits } from '@trueup/shared/limits';
import { roleOf, type SiteFiles, type SourceFile, sourceFiles } from './site-files.ts';
import { listingPath } from './tree-listing.ts';

/** Whether compiling reads the file, and not just its digest. */
export function needsBytes(path: string, size: number): boolean {
  if (path === listingPath) return true;
  return path.startsWith('files/') ? size <= limits.inlineFileBytes : roleOf(path) !== 'ignored';
}

export function revisionFiles(files: SiteFiles): SourceFile[] {
  return sourceFiles(files).map(({ bytes, ...file }) =>
    bytes && needsBytes(file.path, file.size) ? { ...file, bytes } : file,
  );
}
