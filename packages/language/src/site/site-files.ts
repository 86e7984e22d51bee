import { sha256 } from '@trueup/shared/digest';
import type { BlobRef } from '@trueup/shared/protocol/catalog';

export interface SiteFile {
  bytes: Uint8Array;
  executable: boolean;
}

/** A file that compiling doesn't read. Whoever has the site knows where its content is. */
export interface LargeFile extends BlobRef {
  bytes?: undefined;
  executable: boolean;
}

/** A site as it was written, by path relative to its folder. */
export type SiteFiles = ReadonlyMap<string, SiteFile | LargeFile>;

/** A file of a site. `bytes` may be left out for those under files/, which can travel by digest. */
export interface SourceFile extends BlobRef {
  path: string;
  executable: boolean;
  bytes?: Uint8Array;
}

export interface Place {
  file: string;
  line: number;
  column: number;
}

export interface SiteProblem extends Place {
  /** Says what is wrong and what to do. */
  message: string;
}

export function formatPlace({ file, line, column }: Place): string {
  return `${file}:${line}:${column}`;
}

export function formatSiteProblem(problem: SiteProblem): string {
  return `${formatPlace(problem)}  ${problem.message}`;
}

export type FileRole = 'declarations' | 'files' | 'templates' | 'ignored';

export function roleOf(path: string): FileRole {
  if (/(^|\/)\./.test(path)) return 'ignored';
  if (path.startsWith('files/')) return 'files';
  if (path.startsWith('templates/')) return 'templates';
  return /\.(ya?ml|json)$/i.test(path) ? 'declarations' : 'ignored';
}

export function sourceFiles(files: SiteFiles): SourceFile[] {
  return [...files].map(([path, file]) => {
    const { bytes, executable } = file;
    return bytes
      ? { path, bytes, executable, size: bytes.length, digest: sha256(bytes) }
      : { path, executable, size: file.size, digest: file.digest };
  });
}
