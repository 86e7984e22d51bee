import { closeSync, fchmodSync, type Stats } from 'node:fs';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { inChunks, mapPaced } from '../paced.ts';
import { describeFailure, succeeded } from '../process/command.ts';
import { argvOf, substitutePath } from '../process/shell.ts';
import { cannot } from '../system-error.ts';
import { type AttributeCopy, copyAttributes, permissionsOf, setAttributes } from './attributes.ts';
import { CandidateFile, type FileWrite } from './candidate-file.ts';
import { flush } from './flush.ts';
import { labelNewEntries } from './labels.ts';
import type { Host, ManagedPaths } from './managed-paths.ts';
import { openFile } from './read-file.ts';

interface Job {
  request: FileWrite;
  candidate?: CandidateFile;
  error?: TrueupError;
}

type LiveJob = Job & { candidate: CandidateFile };

const live = (jobs: Job[]): LiveJob[] => jobs.filter((job): job is LiveJob => !job.error && !!job.candidate);

function fail(error: unknown, job: Job): void {
  job.error ??= cannot(`write ${job.request.path}`, error);
  job.candidate?.discard();
}

async function validate(host: Host, { request, candidate }: LiveJob): Promise<void> {
  for (const script of request.validators ?? []) {
    const argv = argvOf(substitutePath(script, candidate.temporary.realPath));
    const origin = { resource: request.path, text: script };
    const result = await host.run({ argv, timeoutMs: limits.validatorMs, realPipes: true, stoppable: true, origin });
    if (succeeded(result)) continue;
    // The temporary name differs on every try, and would make one failure look like many.
    const said = describeFailure('The validator', result).replaceAll(candidate.temporary.name, candidate.place.name);
    throw new TrueupError('rejected', `The new content of ${request.path} was rejected. ${said}`);
  }
}

async function keepAttributes(host: Host, jobs: LiveJob[]): Promise<void> {
  const copies: (AttributeCopy & { job: LiveJob; old: Stats; narrowed: boolean })[] = [];
  const open: number[] = [];
  try {
    const prepare = (job: LiveJob): void => {
      const { fd: from, stats: old } = openFile(job.candidate.place);
      open.push(from);
      const to = job.candidate.reopen();
      open.push(to);
      // The copy brings the old mode along, which must not open the new content to anyone, even for a moment.
      const narrowed = (permissionsOf(old) & ~job.candidate.attributes.mode) !== 0;
      if (narrowed) fchmodSync(from, old.mode & job.candidate.attributes.mode);
      copies.push({ from, to, job, old, narrowed });
    };
    await mapPaced(jobs, prepare, fail);
    const errors = await copyAttributes(host, copies);
    for (const [index, { from, to, job, old, narrowed }] of copies.entries()) {
      try {
        if (narrowed) fchmodSync(from, permissionsOf(old));
        if (errors[index]) throw errors[index];
        setAttributes(to, job.candidate.attributes);
      } catch (error) {
        fail(error, job);
      }
    }
  } finally {
    for (const fd of open) closeSync(fd);
  }
}

/** For a step that all the writes share. */
async function orFailAll(step: Promise<void>, jobs: Job[]): Promise<void> {
  try {
    await step;
  } catch (error) {
    for (const job of jobs) fail(error, job);
  }
}

async function writeTogether(paths: ManagedPaths, requests: FileWrite[]): Promise<(TrueupError | undefined)[]> {
  const jobs = requests.map((request): Job => ({ request }));
  const create = (job: Job): void | Promise<void> => {
    const { path, follow } = job.request;
    job.candidate = new CandidateFile(follow ? paths.follow(path) : paths.locate(path), job.request);
    return job.candidate.create();
  };
  await mapPaced(jobs, create, fail);
  // A validator that SELinux confines can read only a file with the right label.
  await orFailAll(labelNewEntries(paths), jobs);

  const validated = live(jobs).filter((job) => job.request.validators?.length);
  await mapPaced(validated, (job) => validate(paths.host, job), fail);

  const replacements = live(jobs).filter((job) => job.candidate.old);
  for (const chunk of inChunks(replacements, limits.openPaths)) await keepAttributes(paths.host, chunk);

  for (const job of live(jobs)) paths.changedFiles.push(job.candidate.temporary);
  await orFailAll(flush(paths), jobs);
  await mapPaced(live(jobs), (job) => job.candidate.putInPlace(), fail);
  await orFailAll(flush(paths), jobs);
  return jobs.map((job) => job.error);
}

/** A validator may read the files before it, as a config names its key. Neighbours with one validator are peers. */
function inRounds(requests: readonly FileWrite[]): FileWrite[][] {
  const rounds: FileWrite[][] = [];
  for (const [index, request] of requests.entries()) {
    const validators = request.validators?.join('\n');
    const needsEarlier = validators && validators !== requests[index - 1]?.validators?.join('\n');
    if (index === 0 || needsEarlier) rounds.push([]);
    rounds.at(-1)?.push(request);
  }
  return rounds;
}

/**
 * Replaces or makes files, each atomically, and durably with two flushes a round. Missing parents are made. A write that
 * fails leaves the old file whole and doesn't hold up the others. The results are the errors, in order.
 */
export async function writeFiles(
  paths: ManagedPaths,
  requests: readonly FileWrite[],
): Promise<(TrueupError | undefined)[]> {
  const errors: (TrueupError | undefined)[] = [];
  for (const round of inRounds(requests)) errors.push(...(await writeTogether(paths, round)));
  return errors;
}

/** For one file. It throws the error. */
export async function writeFile(paths: ManagedPaths, request: FileWrite): Promise<void> {
  const [error] = await writeFiles(paths, [request]);
  if (error) throw error;
}
