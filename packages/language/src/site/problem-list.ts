import { compareText } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { formatPlace, formatSiteProblem, type Place, type SiteProblem } from './site-files.ts';

class ReadingStopped extends Error {}

function inOrder(problems: Map<string, SiteProblem>): SiteProblem[] {
  return [...problems.values()].sort((a, b) => compareText(a.file, b.file) || a.line - b.line || a.column - b.column);
}

function add(problems: Map<string, SiteProblem>, { file, line, column }: Place, message: string): void {
  const problem = { file, line, column, message };
  problems.set(formatSiteProblem(problem), problem);
}

/** Gathers what is wrong with a site, so that one run shows all of it. */
export class ProblemList {
  private readonly errorsByText = new Map<string, SiteProblem>();
  private readonly warningsByText = new Map<string, SiteProblem>();

  get errors(): SiteProblem[] {
    return inOrder(this.errorsByText);
  }

  get warnings(): SiteProblem[] {
    return inOrder(this.warningsByText);
  }

  get errorCount(): number {
    return this.errorsByText.size;
  }

  error(place: Place, message: string): undefined {
    if (this.errorCount >= limits.siteProblems) {
      this.stop(place, `There are more than ${limits.siteProblems} errors. Fix these to see the rest.`);
    }
    add(this.errorsByText, place, message);
  }

  definedTwice(subject: string, first: Place, second: Place): undefined {
    this.error(second, `${subject} is defined twice, here and at ${formatPlace(first)}. Keep one.`);
  }

  warn(place: Place, message: string): void {
    const count = this.warningsByText.size;
    if (count < limits.siteProblems) add(this.warningsByText, place, message);
    else if (count === limits.siteProblems) add(this.warningsByText, place, 'Further warnings are left out.');
  }

  /** An error after which nothing more is read. It ends the enclosing `gather`. */
  stop(place: Place, message: string): never {
    add(this.errorsByText, place, message);
    throw new ReadingStopped(message);
  }

  /** The result of `read`, unless it found an error. */
  gather<Result>(read: () => Result): Result | undefined {
    try {
      const result = read();
      return this.errorCount === 0 ? result : undefined;
    } catch (error) {
      if (error instanceof ReadingStopped) return undefined;
      throw error;
    }
  }
}
