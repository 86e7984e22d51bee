export interface SiteFile {
  bytes: Uint8Array;
  executable: boolean;
}

/** A site as it was written, by path relative to its folder. */
export type SiteFiles = ReadonlyMap<string, SiteFile>;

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
