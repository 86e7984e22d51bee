import { existsSync } from 'node:fs';
import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import type { FirewallSpec } from '@trueup/shared/resources/firewall';
import { unitPath } from '@trueup/shared/resources/system-names';
import { flushSystemFiles, putTexts, readText } from '../../host/files/whole-files.ts';
import { findProgram, succeeded } from '../../host/process/command.ts';
import { BatchSteps } from '../common/batch.ts';
import { isExpected } from '../common/edges.ts';
import { runTool, toolOutput } from '../common/run-tool.ts';
import { type Applied, Failure, type ProviderContext } from '../provider.ts';
import { systemctl } from '../services/unit-status.ts';
import { type NftRules, nftTable, parseRuleset, parseServices, renderRuleset, resolveRule } from './nft-ruleset.ts';
import { type FirewallBackEnd, type FirewallResource, type ObservedRule, parsePortRange, ruleChange } from './rule.ts';

const rulesetPath = '/etc/trueup/firewall.nft';
const bootUnit = 'trueup-firewall.service';
const bootLink = `/etc/systemd/system/sysinit.target.wants/${bootUnit}`;

export const nftablesFiles = [rulesetPath, unitPath(bootUnit), bootLink];

const bootUnitText = (): string => `# Managed by Trueup.
[Unit]
Description=The firewall rules of Trueup
DefaultDependencies=no
Wants=network-pre.target
Before=network-pre.target
# Its usual configuration starts by flushing every table.
After=nftables.service

[Service]
Type=oneshot
ExecStart=${findProgram('nft')} --file ${rulesetPath}

[Install]
WantedBy=sysinit.target
`;

const fingerprintPath = ({ stateDir }: ProviderContext): string => `${stateDir}/firewall/nftables`;

/** nft rewords what it is given. So the table is compared with how it was listed just after the file was loaded. */
async function fingerprintOf(ruleset: string, context: ProviderContext): Promise<string> {
  const list = ['nft', '--stateless', '--numeric', 'list', 'table', ...nftTable.split(' ')];
  return sha256(ruleset + (await runTool(context, list, { outputBytes: limits.systemListingBytes })).stdout);
}

const copyPath = (context: ProviderContext): string => `${fingerprintPath(context)}.last`;

/**
 * A change writes the whole table. If the file was lost while its rules are in force, the rules of other policies
 * must not go with it, or repairing "drop the rest" would take away "accept ssh".
 */
async function currentRules(ruleset: string, context: ProviderContext): Promise<NftRules> {
  const rules = parseRuleset(ruleset);
  const copy = await readText(context, copyPath(context));
  if (copy === undefined || copy === ruleset) return rules;
  // An earlier release, which keeps no copy, may have written the file since.
  if ((await fingerprintOf(ruleset, context)) === (await readText(context, fingerprintPath(context)))) return rules;
  const isInForce = succeeded(await runTool(context, ['nft', 'list', 'table', ...nftTable.split(' ')]));
  return isInForce ? new Map([...parseRuleset(copy), ...rules]) : rules;
}

async function loadsAtBoot(context: ProviderContext): Promise<boolean> {
  return existsSync(bootLink) && (await readText(context, unitPath(bootUnit))) === bootUnitText();
}

async function driftOf(ruleset: string, context: ProviderContext): Promise<string[]> {
  const isIntact = (await fingerprintOf(ruleset, context)) === (await readText(context, fingerprintPath(context)));
  return [
    ...(isIntact ? [] : [`reload the table ${nftTable}, which was changed`]),
    ...((await loadsAtBoot(context)) ? [] : [`enable ${bootUnit}`]),
  ];
}

const readServices = async (context: ProviderContext): Promise<Map<string, string[]>> =>
  parseServices((await readText(context, '/etc/services')) ?? '');

function whyImpossible(
  spec: FirewallSpec,
  services: Map<string, string[]>,
  context: ProviderContext,
): string | undefined {
  if (spec.state === 'absent' || context.planned('package:firewalld')) return undefined;
  if (!findProgram('nft') && !isExpected(context, 'package:nftables')) {
    return 'This machine has neither nftables nor a running firewalld. Add the package nftables before this rule.';
  }
  if (spec.zone !== undefined && spec.zone !== 'public') {
    return context.planned('unit:firewalld.service')
      ? undefined
      : `The zone "${spec.zone}" needs firewalld, which is not in use.`;
  }
  const unknown = spec.ports?.find((port) => !parsePortRange(port) && !services.has(port));
  return unknown && `/etc/services has no service "${unknown}". Give its port, such as 8080/tcp.`;
}

async function observe(resources: FirewallResource[], context: ProviderContext): Promise<(ObservedRule | Failure)[]> {
  const ruleset = (await readText(context, rulesetPath)) ?? '';
  const rules = await currentRules(ruleset, context);
  const services = await readServices(context);
  const drift = rules.size > 0 ? await driftOf(ruleset, context) : [`make the table ${nftTable} and ${bootUnit}`];
  const leaving = new Set(resources.filter(({ spec }) => spec.state === 'absent').map(({ name }) => name));
  return resources.map(({ name, spec }) => {
    const reason = whyImpossible(spec, services, context);
    if (reason) return new Failure(reason);
    const current = rules.get(name)?.spec;
    const changes = ruleChange(spec, current);
    if (changes.length === 0 && !current) return { backEnd: 'nftables', changes };
    // Any change writes the whole table, and so also drops what was added to it by hand.
    const isLast = spec.state === 'absent' && [...rules.keys()].every((label) => leaving.has(label));
    const besides = isLast ? [`remove the table ${nftTable} and ${bootUnit}`] : drift;
    return { backEnd: 'nftables', current, changes: [...changes, ...besides] };
  });
}

async function change(resources: FirewallResource[], context: ProviderContext): Promise<void> {
  const rules = await currentRules((await readText(context, rulesetPath)) ?? '', context);
  const services = await readServices(context);
  for (const { name, spec } of resources) {
    if (spec.state === 'absent') rules.delete(name);
    else rules.set(name, resolveRule(spec, services));
  }
  const ruleset = renderRuleset(rules);
  const candidate = `${fingerprintPath(context)}.candidate`;
  await putTexts(context, { [candidate]: ruleset });
  // The kernel judges first, so that a ruleset which it refuses is never the one for the next boot.
  await toolOutput(context, ['nft', '--file', candidate]);
  if (rules.size === 0) {
    const paths = [copyPath(context), ...nftablesFiles, fingerprintPath(context), candidate];
    return putTexts(context, Object.fromEntries(paths.map((path) => [path, undefined])));
  }
  if (!(await loadsAtBoot(context))) {
    await putTexts(context, { [unitPath(bootUnit)]: bootUnitText() });
    await systemctl(context, 'enable', [bootUnit]);
    await flushSystemFiles(context);
  }
  const fingerprint = await fingerprintOf(ruleset, context);
  await putTexts(context, {
    [copyPath(context)]: ruleset,
    [rulesetPath]: ruleset,
    [fingerprintPath(context)]: fingerprint,
    [candidate]: undefined,
  });
}

async function apply(resources: FirewallResource[], context: ProviderContext): Promise<(Applied | Failure)[]> {
  const steps = new BatchSteps(resources);
  await steps.together(
    () => true,
    (some) => change(some, context),
  );
  return steps.results();
}

export const nftables: FirewallBackEnd = { observe, apply };
