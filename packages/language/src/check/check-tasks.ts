import { checkFreeText } from '../free-text/check-free-text.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Site } from '../site/site.ts';
import { checkStepEdges } from './check-edges.ts';

/** What must hold of a task, beyond what holds of any list of resources. */
export function checkTasks(site: Site, problems: ProblemList): void {
  for (const task of site.tasks.values()) {
    checkStepEdges(task, site, problems);
    checkFreeText(task, site, problems);
  }
}
