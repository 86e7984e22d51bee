import { sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import { runTool } from '../common/run-tool.ts';
import { Failure, type ProviderContext } from '../provider.ts';
import type { JobVerb } from './service-plan.ts';
import { endsByItself, isRunning, showUnits, type UnitStatus } from './unit-status.ts';

export interface UnitJob {
  unit: UnitStatus;
  verb: JobVerb;
  /** How long it must stay up. */
  settleMs: number;
}

/** systemctl tries every unit, and names those that fail. */
async function runVerb(verb: JobVerb, jobs: UnitJob[], context: ProviderContext): Promise<[UnitJob, string][]> {
  if (jobs.length === 0) return [];
  const result = await runTool(context, [
    'systemctl',
    '--no-ask-password',
    verb,
    '--',
    ...jobs.map(({ unit }) => unit.Id),
  ]);
  if (succeeded(result)) return [];
  const complaints = result.stderr.split('\n').filter((line) => !/^(See "|Warning:)/.test(line));
  const named = jobs.flatMap((job): [UnitJob, string][] => {
    const line = complaints.find((each) => each.split(/:? /).includes(job.unit.Id));
    return line === undefined ? [] : [[job, line]];
  });
  return named.length > 0 ? named : jobs.map((job) => [job, describeFailure(`systemctl ${verb}`, result)]);
}

/** Why a unit that was started as `first` doesn't count as up now, if it doesn't. */
export function whyNotUp(first: UnitStatus, now: UnitStatus): string | undefined {
  if (endsByItself(now) && now.ActiveState !== 'failed') return undefined;
  if (!isRunning(now)) return `${now.Id} did not stay up: it is ${now.ActiveState} (${now.SubState}, ${now.Result}).`;
  return now.InvocationID === first.InvocationID ? undefined : `${now.Id} died, and systemd started it again.`;
}

async function watchSettle(jobs: UnitJob[], context: ProviderContext): Promise<[UnitJob, string][]> {
  const down: [UnitJob, string][] = [];
  const firstSeen = new Map<UnitJob, UnitStatus>();
  const started = context.clock.elapsed();
  for (let open = jobs; open.length > 0; ) {
    const waited = context.clock.elapsed() - started;
    const statuses = await showUnits(
      context,
      open.map(({ unit }) => unit.Id),
    );
    open = open.filter((job, index) => {
      const now = statuses[index] as UnitStatus;
      const first = firstSeen.get(job) ?? now;
      firstSeen.set(job, first);
      const reason = whyNotUp(first, now);
      if (reason) down.push([job, reason]);
      // Only a service has a process that can die.
      return !reason && waited < job.settleMs && now.Id.endsWith('.service');
    });
    if (open.length > 0) await sleep(context.clock, 1000, context.signal);
    context.signal.throwIfAborted();
  }
  return down;
}

async function journalOf({ Id }: UnitStatus, sinceMs: number, context: ProviderContext): Promise<string> {
  const selection = [`--unit=${Id}`, `--since=@${Math.floor(sinceMs / 1000)}`, `--lines=${limits.unitJournalLines}`];
  return (await runTool(context, ['journalctl', '--quiet', '--no-pager', '--output=cat', ...selection])).stdout;
}

/** Runs the jobs, with one process per verb, and sees that what was started stays up. */
export async function runUnitJobs<Job extends UnitJob>(
  jobs: Job[],
  context: ProviderContext,
): Promise<Map<Job, Failure>> {
  const since = context.clock.now();
  const reasons = new Map<UnitJob, string>();
  // Past its start limit, a unit refuses to start even though the cause may be gone.
  const failed = jobs.filter(({ unit }) => unit.ActiveState === 'failed').map(({ unit }) => unit.Id);
  if (failed.length > 0) await runTool(context, ['systemctl', 'reset-failed', '--', ...failed]);
  for (const verb of ['stop', 'restart', 'reload-or-restart', 'start'] as const) {
    const batch = jobs.filter((job) => job.verb === verb);
    for (const [job, reason] of await runVerb(verb, batch, context)) reasons.set(job, reason);
  }
  const started = jobs.filter((job) => job.verb !== 'stop' && !reasons.has(job));
  for (const [job, reason] of await watchSettle(started, context)) reasons.set(job, reason);

  const failures = new Map<Job, Failure>();
  if (reasons.size > 0) await runTool(context, ['journalctl', '--sync']);
  for (const job of jobs.filter((each) => reasons.has(each))) {
    failures.set(job, new Failure(`${reasons.get(job)}\n${await journalOf(job.unit, since, context)}`.trimEnd()));
  }
  return failures;
}
