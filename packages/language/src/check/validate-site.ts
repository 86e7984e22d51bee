import { type ParseResult, parseSite } from '../parse/parse-site.ts';
import type { SourceFile } from '../site/site.ts';
import { checkTemplates } from './check-templates.ts';

/** Makes every check that needs no host, those of the templates included. */
export function validateSite(files: readonly SourceFile[], level?: number): ParseResult {
  return parseSite(files, checkTemplates, level);
}
