// `trueup local` does for one machine what a server and an agent do together. `SiteCache` compiles the site with the
// language's compiler, `decide` settles the catalog with the language's rules, and `converge` hands it to the agent's
// engine, in as many rounds as `waits_for` and remembered values need.
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { sourceFiles } from '@trueup/language/site/site-files';
import { isRemoval } from '@trueup/shared/api/plan-contents';
import { TrueupError } from '@trueup/shared/errors';
import type { Change } from '@trueup/shared/protocol/report';
import type { Command } from 'commander';
import { examples, type JsonFlag, jsonOption, pairs } from '../../command-line/options.ts';
import { readSite } from '../../sites/read-site.ts';
import { SiteProblems } from '../../sites/site-problems.ts';
import { printResult } from '../../terminal/output.ts';
import { bold, hanging, paragraphs, red, section, type Text, yellow } from '../../terminal/text.ts';
import { count, systemReason } from '../../terminal/wording.ts';
import { changeLines, headings, unmanagedLine } from '../../views/changes.ts';
import { runnablesOf } from './compiled-site.ts';
import { blobsOf, converge, type Outcome } from './converge.ts';
import { findFolders, withRoot } from './folders.ts';
import { SiteCache } from './site-cache.ts';

interface Flags extends JsonFlag {
  name?: string;
  label?: Record<string, string>;
  secret?: Record<string, string>;
  root?: string;
  stateDir?: string;
  check?: boolean;
  retry?: boolean;
  allowReboot?: boolean;
  detailedExitcode?: boolean;
}

export function define(command: Command): void {
  command
    .description('Bring this machine to the state that a site declares, once, with no server.')
    .argument('<site>', 'A YAML or JSON file, or a folder of them.')
    .option('--check', 'Show what would change, and write nothing.')
    .option('--detailed-exitcode', 'Exit with 2 when there are changes.')
    .option('--name <host>', "The name by which the site knows this host. Default: the machine's.")
    .option('--label <key=value>', 'A label of this host. May be repeated.', pairs)
    .option('--secret <name=file>', 'The value of secret(name): the whole of that file. May be repeated.', pairs)
    .option('--root <folder>', 'Manage paths under this folder only.')
    .option(
      '--state-dir <folder>',
      'Where runs keep what they remember. Default: /var/lib/trueup-local, under --root; ' +
        'for an ordinary user with no --root, ~/.local/state/trueup.',
    )
    .option('--retry', 'Run a command again that a crash interrupted.')
    .option('--allow-reboot', 'Reboot this machine at the end, if the site calls for that. Run it again afterwards.')
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup local site --check', 'trueup local site --root /tmp/try --label role=web'))
    .action(applySite);
}

async function applySite(site: string, flags: Flags): Promise<void> {
  const { check = false, retry = false, allowReboot: mayReboot = false } = flags;
  const files = await readSite(site);
  const problems = new SiteProblems(site, files);
  const sources = sourceFiles(files);
  const folders = findFolders(flags);
  const host = { name: flags.name ?? hostname(), labels: flags.label ?? {} };
  const secrets = readSecrets(flags.secret ?? {});
  const cache = new SiteCache({ sources, host, secrets, folders, problems });

  const outcome = await withRoot(folders.root, check, (root) =>
    converge(cache, blobsOf(files, sources), { ...folders, root, check, retry, mayReboot }),
  );
  if (!check) cache.save();
  problems.warn(outcome.site.warnings);
  const { changes, drift, unmanaged, rebooting } = outcome;
  const failures = outcome.failures.map((failure) => ({
    ...failure,
    message: problems
      .relocate(failure.message)
      .replace('"trueup hosts retry"', '--retry')
      .replace('"trueup secret set"', '--secret NAME=FILE'),
  }));
  const result = { changes, failures, drift, ...(unmanaged.length > 0 && { unmanaged }), rebooting };
  printResult(flags, result, () => outcomeLines({ ...outcome, failures }, host.name, check));
  if (failures.length > 0) process.exitCode = 1;
  else if (flags.detailedExitcode && (rebooting || changes.length + unmanaged.length > 0)) process.exitCode = 2;
}

function readSecrets(files: Record<string, string>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(files).map(([name, file]) => {
      try {
        return [name, new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(readFileSync(file))];
      } catch (error) {
        // The path isn't repeated: a user may have typed the secret itself in its place.
        const reason = error instanceof TypeError ? 'it is not UTF-8 text' : systemReason(error);
        throw new TrueupError('secret-unreadable', `Can't read the file that --secret names for ${name}: ${reason}.`);
      }
    }),
  );
}

function outcomeLines(outcome: Outcome, host: string, check: boolean): Text[] {
  const { changes, failures, drift, unmanaged, site } = outcome;
  if (runnablesOf(site).length + changes.length + failures.length + unmanaged.length === 0) {
    return [`No policy applies to ${host}. --name and --label say which host this is.`];
  }
  const totals = [
    changes.length > 0 && `${count(changes.length, 'change')} ${check ? 'to make' : 'made'}`,
    unmanaged.length > 0 && `${count(unmanaged.length, 'resource')} no longer managed`,
    changes.length + unmanaged.length === 0 && 'No changes',
    failures.length > 0 && count(failures.length, 'failure'),
  ];
  // A run lists what it did in the order in which it did it.
  const comesFirst = (change: Change): boolean => check && isRemoval(change);
  return paragraphs(
    section(headings.removals, changes.filter(comesFirst).flatMap(changeLines)),
    section(headings.unmanaged, unmanaged.map(unmanagedLine)),
    changes.filter((change) => !comesFirst(change)).flatMap(changeLines),
    section(yellow('Differs, and is not enforced'), drift.flatMap(changeLines)),
    section(
      red('Failures'),
      failures.flatMap(({ resource, message }) =>
        hanging(message.startsWith(resource) ? '' : [bold(resource), '  '], message),
      ),
    ),
    [bold(`${totals.filter(Boolean).join(', ')}.`)],
    outcome.rebooting ? ['The machine is rebooting. Run this again when it is back, for what follows the reboot.'] : [],
  );
}
