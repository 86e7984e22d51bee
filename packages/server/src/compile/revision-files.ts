import { limits } from '@trueup/shared/limits';
import { roleOf, type SiteFiles, sourceFiles } from '@trueup/shared/site/site-files';
import type { RevisionFile } from './compiler.ts';

/** Whether compiling reads the file, and not just its digest. */
export function needsBytes(path: string, size: number): boolean {
  const role = roleOf(path);
  return role === 'files' ? size <= limits.inlineFileBytes : role !== 'ignored';
}

export function revisionFiles(files: SiteFiles): RevisionFile[] {
  return sourceFiles(files).map(({ bytes, ...file }) =>
    bytes && needsBytes(file.path, file.size) ? { ...file, bytes } : file,
  );
}
