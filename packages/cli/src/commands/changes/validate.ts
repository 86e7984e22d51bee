import { validateSite } from '@trueup/language/check/validate-site';
import { sourceFiles } from '@trueup/language/site/site-files';
import { limits } from '@trueup/shared/limits';
import type { Command } from 'commander';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { readSite } from '../../sites/read-site.ts';
import { SiteProblems } from '../../sites/site-problems.ts';
import { readWithin } from '../../sites/time-limits.ts';
import { printResult } from '../../terminal/output.ts';
import { count } from '../../terminal/wording.ts';

export function define(command: Command): void {
  command
    .description("Check a site's keys, values, references and templates. Needs no server, and changes nothing.")
    .argument('<site>', 'A YAML or JSON file, or a folder of them.')
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup validate site'))
    .action(async (site: string, flags: JsonFlag) => {
      const files = await readSite(site);
      const problems = new SiteProblems(site, files);
      const result = readWithin(limits.compileJobMs, () => validateSite(sourceFiles(files)));
      if ('errors' in result) throw problems.refuse(result);
      problems.warn(result.warnings);
      const policies = result.site.policies.size;
      const resources = [...result.site.policies.values()].reduce((sum, policy) => sum + policy.resources.length, 0);
      const tasks = result.site.tasks.size;
      const parts = [count(policies, 'policy', 'policies'), count(resources, 'resource')];
      if (tasks > 0) parts.push(count(tasks, 'task'));
      printResult(
        flags,
        {
          valid: true,
          policies,
          resources,
          ...(tasks > 0 && { tasks }),
          errors: [],
          warnings: problems.locate(result.warnings),
        },
        () => [`${site} is valid: ${parts.join(', ')}.`],
      );
    });
}
