import { type ParseResult, parseSite } from './parse-site.ts';
import type { SourceFile } from './site.ts';

/** Makes every check that needs no host. */
export function validateSite(files: readonly SourceFile[]): ParseResult {
  return parseSite(files);
}
