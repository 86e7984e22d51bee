// The two long waits of a change. This file uploads a site and follows the gate until it gives a plan. `wait.ts` follows an
// apply or a rollback until the hosts have reported.
import type { SiteProblem } from '@trueup/language/site/site-files';
import type { Plan } from '@trueup/shared/api/changes';
import { completePlan } from '@trueup/shared/api/plan-contents';
import { InvalidArgumentError, Option } from 'commander';
import { ApiError, connectionError, problemError } from '../api/api-errors.ts';
import type { Client } from '../api/client.ts';
import { parseAnswer } from '../api/exchange.ts';
import { requireSteering } from '../api/open-rollouts.ts';
import { duration } from '../command-line/options.ts';
import { readSite } from '../sites/read-site.ts';
import { SiteProblems } from '../sites/site-problems.ts';
import { withProgress } from '../terminal/output.ts';
import type { Text } from '../terminal/text.ts';
import { count } from '../terminal/wording.ts';
import { planLines } from '../views/plan.ts';
import { type SiteBody, uploadSite } from './upload-site.ts';

type GateLine = { progress: { done: number; total: number } } | { plan: Plan } | { problem: unknown };

export function hostTimeoutOption(): Option {
  return new Option('--host-timeout <duration>', "Each host's deadline in the gate. Default: 30s.").argParser(duration);
}

export interface GateFlags {
  hostTimeout?: string;
  limit?: string;
}

/** An empty value is most likely a variable that isn't set, and must not come to mean every host. */
function targets(text: string, earlier?: string): string {
  if (/^[\s,]*$/.test(text)) throw new InvalidArgumentError('It is empty. Name a host or a group.');
  return earlier === undefined ? text : `${earlier},${text}`;
}

export function limitOption(): Option {
  const help = 'Only these hosts: a name, a glob or a group, or several with commas. May be repeated.';
  return new Option('--limit <target>', `${help} The rollout then waits to be promoted.`).argParser(targets);
}

function requestPlan(client: Client, site: SiteBody, { hostTimeout, limit }: GateFlags): Promise<Plan> {
  const lines = client.lines('POST /namespaces/:namespace/plans', {
    ...site,
    query: { 'host-timeout': hostTimeout, limit },
    headers: { ...site.headers, accept: 'application/x-ndjson' },
  });
  return withProgress(async (show) => {
    show('Compiling…');
    for await (const text of lines) {
      if (text === '') continue;
      const line = parseAnswer<GateLine>(client.config, text);
      if ('plan' in line) return completePlan(line.plan);
      if ('problem' in line) throw problemError(client.config.url, 200, line.problem);
      if ('progress' in line) show(`Asking the hosts: ${line.progress.done} of ${count(line.progress.total, 'host')}`);
    }
    throw connectionError(client.config.url, Object.assign(new Error(), { code: 'ECONNRESET' }));
  });
}

/** Sends a site through the drift gate. Prints its warnings, and its errors if it is refused. */
export async function runGate(
  client: Client,
  site: string,
  flags: GateFlags = {},
): Promise<{ plan: Plan; lines: Text[] }> {
  const files = await readSite(site);
  if (flags.limit !== undefined) await requireSteering(client, '--limit');
  const problems = new SiteProblems(site, files);
  try {
    const plan = await uploadSite(files, (body) => requestPlan(client, body, flags));
    problems.warn(plan.warnings);
    return { plan: { ...plan, warnings: problems.locate(plan.warnings) }, lines: planLines(plan, problems.relocate) };
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 422 && Array.isArray(error.details.errors))) throw error;
    throw problems.refuse(error.details as unknown as { errors: SiteProblem[]; warnings?: SiteProblem[] });
  }
}
