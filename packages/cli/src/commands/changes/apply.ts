import type { Plan } from '@trueup/shared/api/changes';
import { objectionTo } from '@trueup/shared/api/plan-contents';
import { TrueupError } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { type GateFlags, hostTimeoutOption, limitOption, runGate } from '../../changes/run-gate.ts';
import { type SiteBody, uploadSite } from '../../changes/upload-site.ts';
import { addChangeOptions, finishChange, type WaitFlags } from '../../changes/wait.ts';
import { examples, jsonOption } from '../../command-line/options.ts';
import { type LocalSite, readSite } from '../../sites/read-site.ts';
import { stderr, stdout } from '../../terminal/output.ts';
import { confirm } from '../../terminal/question.ts';
import { DetailedError } from '../../terminal/report-error.ts';
import { paragraphs, type Text } from '../../terminal/text.ts';
import { nextSteps } from '../../views/next-steps.ts';
import { planLines } from '../../views/plan.ts';

interface Flags extends WaitFlags, GateFlags {
  requireAll?: boolean;
  failOnDrift?: boolean;
  allowFailures?: boolean;
  plan?: string;
}

export function define(command: Command): void {
  addChangeOptions(command)
    .description('Ask the hosts what a site would change, show it, ask you, and send it to the fleet.')
    .argument(
      '[site]',
      'A YAML or JSON file, or a folder of them. With --plan it is optional, and must be the one planned.',
    )
    .option('--plan <id>', 'Apply exactly this plan. Refused if the namespace has moved since.')
    .addOption(limitOption())
    .option('--require-all', 'Stop if an affected host is offline.')
    .option('--fail-on-drift', 'Stop if a host has drifted.')
    .option('--allow-failures', 'Go on although the gate lists failures.')
    .addOption(hostTimeoutOption())
    .addOption(jsonOption())
    .addHelpText(
      'after',
      examples(
        'trueup apply site --wait',
        'trueup apply site --limit web-01 --wait',
        'trueup apply site --yes --wait -m "Raise the limits"',
      ),
    )
    .action((site: string | undefined, flags: Flags) => apply(connect(command), site, flags));
}

async function planToApply(
  client: Client,
  site: string | undefined,
  flags: Flags,
): Promise<{ plan: Plan; lines: Text[]; files?: LocalSite }> {
  if (flags.plan === undefined) {
    if (site === undefined) throw new TrueupError('usage', 'Name a site, or a plan with --plan.');
    return runGate(client, site, flags);
  }
  const plan = await client.call('GET /namespaces/:namespace/plans/:plan', { params: { plan: flags.plan } });
  if (flags.limit !== undefined && flags.limit !== plan.limit) {
    const made = plan.limit === undefined ? 'without --limit' : `with --limit ${plan.limit}`;
    throw new TrueupError('plan-outdated', `That plan was made ${made}. Plan again with the limit that you want.`);
  }
  if (site === undefined) return { plan, lines: planLines(plan) };
  return { plan, lines: planLines(plan), files: await readSite(site) };
}

async function apply(client: Client, site: string | undefined, flags: Flags): Promise<void> {
  const { plan, lines, files } = await planToApply(client, site, flags);
  const query = {
    plan: plan.id,
    message: flags.message,
    'require-all': flags.requireAll,
    'fail-on-drift': flags.failOnDrift,
    'allow-failures': flags.allowFailures,
  };
  if (!flags.json) stdout.print(lines);
  // Whoever is asked must see the plan, also when stdout goes elsewhere.
  if (!flags.yes && process.stdin.isTTY && (flags.json || !process.stdout.isTTY)) stderr.print(lines);
  // The server decides too. This spares the user a question that leads nowhere.
  const objection = objectionTo(plan, query);
  if (objection) throw new DetailedError('gate-refused', `${objection} Nothing was changed.`, { plan });
  if (!flags.yes && !(plan.unchanged && process.stdin.isTTY)) {
    await confirm(
      'Apply this?',
      'Nothing was applied: there is no terminal to ask on. Add --yes to apply without asking.',
    );
  }

  const send = (body?: SiteBody) => client.call('POST /namespaces/:namespace/revisions', { query, ...body });
  const applied = await (files ? uploadSite(files, send) : send());
  const only = plan.limit === undefined ? '' : `, limited to ${plan.limit}`;
  const headline = applied.unchanged
    ? `Nothing to apply: the site is still revision ${applied.revision}.`
    : `Applied revision ${applied.revision}${only}.${flags.wait ? '' : ' "trueup status" shows how far the hosts are.'}`;
  const stops =
    !applied.unchanged && (plan.limit !== undefined || plan.rollout?.steps.some(({ promoted }) => promoted));
  const next = stops && !flags.wait ? nextSteps({ namespace: client.namespace, site, limit: plan.limit }) : [];
  const change = { result: { ...applied, plan }, id: applied.rollout, site };
  await finishChange(client, change, paragraphs([headline], next), flags);
}
