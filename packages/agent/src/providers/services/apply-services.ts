import { lstatSync, readFileSync, readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { parseDuration } from '@trueup/shared/duration';
import type { ServiceSpec } from '@trueup/shared/resources/service';
import { unitName, unitPath } from '@trueup/shared/resources/system-names';
import { flushSystemFiles, putTexts, readText } from '../../host/files/whole-files.ts';
import { BatchSteps } from '../common/batch.ts';
import { toolOutput } from '../common/run-tool.ts';
import { type Applied, Failure, type ProviderContext, type Work } from '../provider.ts';
import { observeServices, owedRestartPath } from './observe-services.ts';
import {
  enablementVerb,
  type JobVerb,
  jobVerb,
  keepsLink,
  maskedName,
  needsFile,
  needsLink,
  needsMask,
  needsUnmask,
  type ObservedService,
  relatedChanges,
  relinkVerb,
  replacesLink,
} from './service-plan.ts';
import { startTriggers } from './start-triggers.ts';
import { changesDefinition } from './unit-definition.ts';
import { runUnitJobs } from './unit-jobs.ts';
import { isSocket, systemctl } from './unit-status.ts';

/** The service that this process runs in, if any. */
function ownUnit(): string | undefined {
  return /^\d+:(?:name=systemd)?:.*\/([^/]+\.service)$/m.exec(readFileSync('/proc/self/cgroup', 'utf8'))?.[1];
}

/**
 * An agent that waited for its own restart would die with the notification still owed, and restart for ever. So a
 * timer restarts it once the success is journalled. If it dies sooner, the same operation finds its note.
 */
async function restartOwnUnit(unit: string, operation: string, context: ProviderContext): Promise<void> {
  const note = `${context.stateDir}/services/own-restart`;
  if ((await readText(context, note)) === operation) return;
  const timer = ['--on-active=5s', '--timer-property=AccuracySec=1s', '--timer-property=RemainAfterElapse=no'];
  await toolOutput(context, [
    'systemd-run',
    '--quiet',
    '--collect',
    ...timer,
    '--',
    'systemctl',
    'restart',
    '--',
    unit,
  ]);
  await putTexts(context, { [note]: operation });
}

type Job = Work<ServiceSpec, ObservedService>;
type Test = (spec: ServiceSpec, found: ObservedService) => unknown;

const where =
  (test: Test) =>
  ({ resource, observed }: Job): unknown =>
    test(resource.spec, observed);

const isRemoved: Test = (spec, found) => spec.state === 'absent' && needsFile(spec, found);

const changesLinks: Test = (spec, found) =>
  [enablementVerb, needsMask, isRemoved, relinkVerb, needsLink].some((test) => test(spec, found)) ||
  relatedChanges(spec, found, false).some(({ enablement }) => enablement);

const isOwn = ({ observed }: Job): boolean => observed.unit.Id === ownUnit();
const verbOf = ({ resource, observed, notified }: Job): JobVerb | undefined =>
  jobVerb(resource.spec, observed, notified);
const unitsOf = (jobs: Job[]): string[] => jobs.map(({ observed }) => observed.unit.Id);

const relatedTo = ({ resource, observed, notified }: Job, verb: string): string[] =>
  relatedChanges(resource.spec, observed, notified).flatMap(({ unit, job, enablement }) =>
    job === verb || enablement === verb ? unit.Id : [],
  );

function changeRelated(
  steps: BatchSteps<Job>,
  verb: 'stop' | 'enable' | 'disable',
  context: ProviderContext,
): Promise<void> {
  const words = verb === 'stop' ? verb : `${verb} --no-reload`;
  const unitsFor = (job: Job): string[] => [...relatedTo(job, verb), ...(verb === 'enable' ? disabledAlong(job) : [])];
  return steps.together(
    (job) => unitsFor(job).length > 0,
    (jobs) => systemctl(context, words, [...new Set(jobs.flatMap(unitsFor))]),
  );
}

/** The units that a revert wants enabled, and that `Also=` has just disabled along with the service. */
function disabledAlong({ resource: { spec }, observed }: Job): string[] {
  const also = enablementVerb(spec, observed) === 'disable' ? (observed.affected?.also ?? []) : [];
  return also.filter((name) => spec.related?.[name]?.enabled);
}

function changeUnitFiles(steps: BatchSteps<Job>, verb: string, test: Test, context: ProviderContext): Promise<void> {
  return steps.together(where(test), (jobs) => systemctl(context, `${verb} --no-reload`, unitsOf(jobs)));
}

function changeMasks(steps: BatchSteps<Job>, verb: string, test: Test, context: ProviderContext): Promise<void> {
  const namesOf = (jobs: Job[]): string[] => jobs.map(({ resource, observed }) => maskedName(resource.spec, observed));
  return steps.together(where(test), (jobs) => systemctl(context, `${verb} --no-reload`, namesOf(jobs)));
}

/** systemd 239 refuses `unmask --runtime`. */
async function removeRuntimeMask({ resource, observed }: Job): Promise<void> {
  const path = `/run/systemd/system/${maskedName(resource.spec, observed)}`;
  const stats = lstatSync(path, { throwIfNoEntry: false });
  const isMask = stats?.isSymbolicLink() ? readlinkSync(path) === '/dev/null' : stats?.size === 0;
  if (isMask) rmSync(path);
}

async function restoreLink({ resource, observed }: Job): Promise<void> {
  const path = unitPath(observed.name);
  const target = resource.spec.link ?? (keepsLink(resource.spec, observed) ? observed.link : undefined);
  if (target && !lstatSync(path, { throwIfNoEntry: false })) symlinkSync(target, path);
}

function putUnitFiles(jobs: Job[], context: ProviderContext): Promise<void> {
  const texts = jobs.map(({ resource }) => [unitPath(unitName(resource.name)), resource.spec.unit ?? undefined]);
  return putTexts(context, Object.fromEntries(texts));
}

function noteOwedRestarts(owed: boolean, jobs: Job[], context: ProviderContext): Promise<void> {
  const notes = jobs.map(({ resource, observed }) => {
    const text = observed.hasNewInstall ? 'install' : '';
    return [owedRestartPath(context, resource), owed ? text : undefined];
  });
  return putTexts(context, Object.fromEntries(notes));
}

/** What to enable and to start shows only once systemd has read the new files, so it is observed again. */
async function loadUnitFiles(steps: BatchSteps<Job>, context: ProviderContext): Promise<void> {
  const isNew: Test = (spec, found) => spec.state !== 'absent' && needsFile(spec, found);
  const isStale: Test = (spec, found) =>
    isNew(spec, found) ||
    needsUnmask(spec, found) ||
    needsLink(spec, found) ||
    found.restartOwed ||
    found.unit.NeedDaemonReload === 'yes';
  // systemd doesn't know what its generators read, and some versions overlook a unit's first drop-in.
  const isRedefined = (job: Job): boolean =>
    job.observed.isGenerated ||
    changesDefinition(job.notified, job.observed.unit) ||
    relatedTo(job, 'restart').length > 0;
  if (steps.remaining((job) => where(isStale)(job) || isRedefined(job)).length === 0) return;

  const isMaskedUntilBoot: Test = (spec, found) =>
    needsUnmask(spec, found) && found.unit.FragmentPath.startsWith('/run/');
  await changeMasks(steps, 'unmask', needsUnmask, context);
  await steps.each(where(isMaskedUntilBoot), removeRuntimeMask);
  await steps.together(where(isNew), async (jobs) => {
    await noteOwedRestarts(true, jobs, context);
    await putUnitFiles(jobs, context);
  });
  // The reload wipes out the only sign of it.
  await steps.together(
    where((spec, found) => found.isOutdated && !isNew(spec, found)),
    (jobs) => noteOwedRestarts(true, jobs, context),
  );
  await steps.each(where(needsLink), restoreLink);
  await systemctl(context, 'daemon-reload');

  const jobs = steps.remaining();
  const observed = await observeServices(
    jobs.map(({ resource }) => resource),
    context,
    jobs.map(({ notified, observed }) => Boolean(notified) && observed.related !== undefined),
  );
  for (const [index, job] of jobs.entries()) {
    const found = observed[index];
    if (found instanceof Failure) steps.fail([[job, found]]);
    else if (found) job.observed = found;
  }
}

async function runVerbs(
  steps: BatchSteps<Job>,
  verbFor: (job: Job) => JobVerb | undefined,
  { settle }: { settle: boolean },
  context: ProviderContext,
): Promise<void> {
  const unitJobs = steps.remaining().flatMap((job) => {
    const verb = verbFor(job);
    const settleMs = settle ? parseDuration(job.resource.spec.settle ?? '3s') : 0;
    return verb && !isOwn(job) ? [{ job, verb, settleMs, unit: job.observed.unit }] : [];
  });
  for (const [{ job }, failure] of await runUnitJobs(unitJobs, context)) steps.fail([[job, failure]]);
}

/** The triggers that start or restart for this job. A socket with a job of its own is one, if its service is running. */
function triggersOf(job: Job): string[] {
  const { unit, related, serves = [] } = job.observed;
  const isBesideService = related !== undefined && serves.length > 0 && (verbOf(job) ?? 'stop') !== 'stop';
  return [...(isBesideService ? [unit.Id] : []), ...relatedTo(job, 'start'), ...relatedTo(job, 'restart')];
}

async function runJobs(steps: BatchSteps<Job>, context: ProviderContext): Promise<void> {
  // Triggers stop first, or they would start their service again.
  await changeRelated(steps, 'stop', context);
  // A reload keeps a service on its old configuration if the new one is bad. So it is tried before a socket restarts it.
  const isEarly = (job: Job): boolean =>
    verbOf(job) === 'stop' ||
    (verbOf(job) === 'reload-or-restart' && !isSocket(job.observed.unit) && triggersOf(job).length > 0);
  await runVerbs(steps, (job) => (isEarly(job) ? verbOf(job) : undefined), { settle: false }, context);

  const fresh = new Set<string>();
  await steps.each(
    (job) => triggersOf(job).length > 0,
    async (job) => {
      const names = triggersOf(job).filter((name) => !fresh.has(name));
      if (names.length > 0) for (const name of [...names, ...(await startTriggers(names, context))]) fresh.add(name);
    },
  );
  // What has just restarted is only watched, to see that it stays up.
  const lateVerb = (job: Job): JobVerb | undefined =>
    verbOf(job) !== 'stop' && fresh.has(job.observed.unit.Id) ? 'start' : isEarly(job) ? undefined : verbOf(job);
  await runVerbs(steps, lateVerb, { settle: true }, context);

  await steps.together(
    (job) => job.observed.restartOwed,
    (jobs) => noteOwedRestarts(false, jobs, context),
  );
}

export async function applyServices(work: Job[], context: ProviderContext): Promise<(Applied | Failure)[]> {
  const steps = new BatchSteps(work.map((job) => ({ ...job })));
  const refusal = new Failure("The agent runs in this unit, so it can't stop it.");
  steps.fail(steps.remaining((job) => verbOf(job) === 'stop' && isOwn(job)).map((job) => [job, refusal]));
  await loadUnitFiles(steps, context);

  for (const verb of ['reenable', 'enable', 'disable']) {
    const test: Test = (spec, found) => (enablementVerb(spec, found) ?? relinkVerb(spec, found)) === verb;
    await changeUnitFiles(steps, verb, test, context);
  }
  await changeRelated(steps, 'disable', context);
  await changeRelated(steps, 'enable', context);
  await steps.each(where(keepsLink), restoreLink);
  await runJobs(steps, context);
  // Last, because stopping a unit takes its file.
  await changeMasks(steps, 'mask', (spec, found) => needsMask(spec, found) && !replacesLink(spec, found), context);
  await changeMasks(
    steps,
    'mask --force',
    (spec, found) => needsMask(spec, found) && replacesLink(spec, found),
    context,
  );
  await steps.together(where(isRemoved), (jobs) => putUnitFiles(jobs, context));
  // Again, because disabling a unit removes the links to it, and a file may have been in the way.
  await steps.each(({ resource }) => resource.spec.link, restoreLink);
  if (steps.items.some(where(changesLinks))) await systemctl(context, 'daemon-reload');
  if (
    work.some(where((spec, found) => changesLinks(spec, found) || needsUnmask(spec, found) || needsFile(spec, found)))
  ) {
    await flushSystemFiles(context);
  }
  await steps.each(
    (job) => isOwn(job) && verbOf(job)?.includes('restart'),
    ({ observed, operation }) => restartOwnUnit(observed.unit.Id, operation, context),
  );
  return steps.results();
}
