// Checking finds the faults that parsing can't, because they need the whole site: a reference to nothing, a cycle, a
// group that matches no host, or a template that reads what no host has. None of it needs a host, so `trueup validate`
// makes the same checks as a server does when it loads a revision.
import { currentLevel } from '@trueup/shared/level';
import { parseSite } from '../parse/parse-site.ts';
import { ProblemList } from '../site/problem-list.ts';
import type { Site } from '../site/site.ts';
import type { SiteProblem, SourceFile } from '../site/site-files.ts';
import { checkSite } from './check-site.ts';
import { checkTasks } from './check-tasks.ts';
import { checkTemplates } from './check-templates.ts';

export type Validation = { warnings: SiteProblem[] } & ({ site: Site } | { errors: SiteProblem[] });

/** Gives the site, or every error in it. */
export function validateSite(files: readonly SourceFile[], level = currentLevel): Validation {
  const problems = new ProblemList();
  const site = problems.gather(() => {
    const { site, targets, isWhole } = parseSite(files, level, problems);
    if (!isWhole) return site;
    checkSite(site, targets, problems);
    checkTemplates(site, problems);
    checkTasks(site, problems);
    return site;
  });
  return { warnings: problems.warnings, ...(site ? { site } : { errors: problems.errors }) };
}
