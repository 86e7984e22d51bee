import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { compareRpmVersions } from '@trueup/shared/package-versions';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import type { InstalledVersions } from '../../host/updates/available-updates.ts';
import {
  checkUpdate,
  dnfQuery,
  dnfSettings,
  hasAdvisories,
  installedRpms,
  withoutZeroEpoch,
} from '../../host/updates/dnf-updates.ts';
import { runTool } from '../common/run-tool.ts';
import { dnf, rpmVersionForms, unattended } from '../packages/dnf.ts';
import type { UpgradeRequest, Upgrader, VersionChange } from './upgrader.ts';

/** The lists were just fetched, and the transaction must see the same ones as its simulation. */
const sameLists = '--setopt=*.metadata_expire=-1';

function upgradeCommand(answer: '--assumeyes' | '--assumeno', { keep, security }: UpgradeRequest): string[] {
  // With `best`, one update that can't be installed would fail them all. With `obsoletes`, dnf looks for packages to replace.
  const solving = ['best=0', 'obsoletes=0', 'clean_requirements_on_remove=0'];
  // A lower level hides the table. `runTool` does the waiting for a lock, since a cancel can end its wait and not dnf's.
  const settings = [...solving, 'debuglevel=2', 'exit_on_lock=1'];
  return [
    ...['dnf', answer, sameLists, ...dnfSettings, ...settings.map((each) => `--setopt=${each}`)],
    ...keep.map((name) => `--exclude=${name}`),
    ...['upgrade', ...(security ? ['--security'] : [])],
  ];
}

const bringing = /^(Installing( (weak )?dependencies| group(\/module)? packages)?|Upgrading|Downgrading):$/;
const removing = /^Removing( dependent packages| unused dependencies)?:$/;

/**
 * Reads the table that dnf shows before it asks. A row is ` NAME ARCHITECTURE VERSION …`, and dnf 4 breaks a long one.
 * Below it, dnf 4 writes `replacing NAME.ARCHITECTURE VERSION`, and dnf 5 `replacing NAME ARCHITECTURE VERSION …`.
 */
export function parseDnfTable(table: string, installed: InstalledVersions): VersionChange[] {
  const changes: VersionChange[] = [];
  let heading = '';
  for (const row of table.split(/\n(?! {2})/)) {
    if (/^\S/.test(row)) heading = row.trim();
    const [own = '', ...replacements] = row.split(/\n +replacing +/);
    const [, name = '', architecture, written] = /^ (\S+)\s+(\S+)\s+(\S+)/.exec(own) ?? [];
    if (written === undefined) continue;
    const version = withoutZeroEpoch(written);
    if (removing.test(heading)) changes.push({ name, from: version });
    if (!bringing.test(heading)) continue;
    changes.push({ name, from: installed.get(name)?.at(-1), to: version, architecture });
    for (const [first = '', second = '', third] of replacements.map((each) => each.trim().split(/\s+/))) {
      const [old, from] = third === undefined ? [first.replace(/\.\w+$/, ''), second] : [first, third];
      if (old !== name) changes.push({ name: old, from: withoutZeroEpoch(from), replacedBy: name });
    }
  }
  return changes;
}

export const dnfUpgrader: Upgrader = {
  manager: dnf,
  installed: ({ run }) => installedRpms(run),
  async refresh(securityOnly, { run }) {
    const installed = await installedRpms(run);
    const updates = await checkUpdate(run, [...dnfQuery, '--refresh'], installed, securityOnly);
    const knowsSecurity = securityOnly && (updates.length > 0 || (await hasAdvisories(run, [...dnfQuery, sameLists])));
    return { installed, updates, knowsSecurity };
  },
  async simulate(request, context) {
    const options = { ...unattended, outputBytes: limits.systemListingBytes };
    const result = await runTool(context, upgradeCommand('--assumeno', request), options);
    // Its "no" is a failure to dnf.
    if (succeeded(result) || /^Transaction Summary/m.test(result.stdout)) {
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
