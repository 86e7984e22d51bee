import { statSync } from 'node:fs';
import path from 'node:path';
import { formatPlace, type SiteProblem } from '@trueup/language/site/site-files';
import { stderr, warn } from '../terminal/output.ts';
import { DetailedError } from '../terminal/report-error.ts';
import { bold, hanging } from '../terminal/text.ts';
import { count } from '../terminal/wording.ts';

/** Reports a site's problems under the path that the user typed, so that an editor or a terminal can open them. */
export class SiteProblems {
  readonly #typed: string;
  readonly #files: { has(file: string): boolean };
  readonly #isFolder: boolean;

  constructor(typed: string, files: { has(file: string): boolean }) {
    this.#typed = typed;
    this.#files = files;
    this.#isFolder = statSync(typed).isDirectory();
  }

  #pathOf(file: string): string {
    if (!this.#isFolder && !/^(files|templates)\//.test(file)) return this.#typed;
    if (!this.#isFolder) return this.#typed.slice(0, -path.basename(this.#typed).length) + file;
    return file === '' || file === '.' ? this.#typed : `${this.#typed.replace(/\/+$/, '')}/${file}`;
  }

  /** Rewrites each FILE:LINE in a message. */
  readonly relocate = (message: string): string =>
    message.replace(/[^\s:("]+(?=:\d)/g, (file) => (this.#files.has(file) ? this.#pathOf(file) : file));

  locate(problems: SiteProblem[]): SiteProblem[] {
    return problems.map((each) => ({ ...each, file: this.#pathOf(each.file), message: this.relocate(each.message) }));
  }

  warn(warnings: SiteProblem[]): void {
    for (const warning of this.locate(warnings)) warn(`${formatPlace(warning)}  ${warning.message}`);
  }

  /** Prints every problem, and returns the error with which the command ends. */
  refuse({ errors, warnings = [] }: { errors: SiteProblem[]; warnings?: SiteProblem[] }): DetailedError {
    this.warn(warnings);
    const located = this.locate(errors);
    stderr.print(located.flatMap((error) => hanging([bold(formatPlace(error)), '  '], error.message)));
    return new DetailedError('invalid-site', `${this.#typed} has ${count(errors.length, 'error')}.`, {
      valid: false,
      errors: located,
      warnings: this.locate(warnings),
    });
  }
}
