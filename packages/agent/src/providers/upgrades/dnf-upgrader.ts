import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { compareRpmVersions } from '@trueup/shared/package-versions';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import type { InstalledVersions } from '../../host/updates/available-updates.ts';
import { checkUpdate, dnfQuery, dnfSettings, hasAdvisories, installedRpms } from '../../host/updates/dnf-updates.ts';
import { runTool } from '../common/run-tool.ts';
import { dnf, rpmVersionForms, unattended } from '../packages/dnf.ts';
import { hasTable, parseDnfRows, showingTable } from '../packages/dnf-table.ts';
import type { UpgradeRequest, Upgrader, VersionChange } from './upgrader.ts';

/** The lists were just fetched, and the transaction must see the same ones as its simulation. */
const sameLists = '--setopt=*.metadata_expire=-1';

function upgradeCommand(answer: '--assumeyes' | '--assumeno', { keep, security }: UpgradeRequest): string[] {
  // With `best`, one update that can't be installed would fail them all. With `obsoletes`, dnf looks for packages to replace.
  const solving = ['best=0', 'obsoletes=0', 'clean_requirements_on_remove=0'];
  // `runTool` does the waiting for a lock, since a cancel can end its wait and not dnf's.
  const settings = [...solving, 'exit_on_lock=1'];
  return [
    ...[
      'dnf',
      answer,
      sameLists,
      ...new Set([...dnfSettings, ...showingTable]),
      ...settings.map((each) => `--setopt=${each}`),
    ],
    ...keep.map((name) => `--exclude=${name}`),
    ...['upgrade', ...(security ? ['--security'] : [])],
  ];
}

export function parseDnfTable(table: string, installed: InstalledVersions): VersionChange[] {
  return parseDnfRows(table).flatMap(({ name, architecture, version, isRemoval, replaces }): VersionChange[] => {
    if (isRemoval) return [{ name, from: version }];
    const replaced = replaces.map((old) => ({ name: old.name, from: old.version, replacedBy: name }));
    return [{ name, from: installed.get(name)?.at(-1), to: version, architecture }, ...replaced];
  });
}

export const dnfUpgrader: Upgrader = {
  manager: dnf,
  installed: ({ run }) => installedRpms(run),
  async refresh(securityOnly, context) {
    const { run } = context;
    const installed = await installedRpms(run);
    const updates = await checkUpdate(context, [...dnfQuery, '--refresh'], installed, securityOnly);
    const knowsSecurity = securityOnly && (updates.length > 0 || (await hasAdvisories(run, [...dnfQuery, sameLists])));
    return { installed, updates, knowsSecurity };
  },
  async simulate(request, context) {
    const options = { ...unattended, outputBytes: limits.systemListingBytes };
    const result = await runTool(context, upgradeCommand('--assumeno', request), options);
    if (succeeded(result) || hasTable(result.stdout)) {
      return { changes: parseDnfTable(result.stdout, request.installed), unfinished: [] };
    }
    throw new TrueupError('tool-failed', describeFailure('dnf', result));
  },
  transaction: async (request) => ({ ...unattended, argv: upgradeCommand('--assumeyes', request) }),
  formsOf(written) {
    const [, epoch = '0', version = '', release = ''] = /^(?:(\d+):)?(.*)-(.*)$/.exec(written) ?? [];
    return rpmVersionForms(epoch, version, release);
  },
  compare: compareRpmVersions,
};
