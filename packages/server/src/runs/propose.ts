// Turns a request into the terms and the hosts of a run. It asks the compiler, so it happens before the write that starts
// the run (start.ts). A preview is the same proposal, shown and not started.

import type { Share } from '@trueup/language/site/rollout-settings';
import type { RunPreview, RunRequest } from '@trueup/shared/api/runs';
import { sha256 } from '@trueup/shared/digest';
import { formatDuration, parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson, type JsonObject } from '@trueup/shared/json';
import { currentLevel } from '@trueup/shared/level';
import { limits } from '@trueup/shared/limits';
import { hostsOfTarget } from '../changes/limit.ts';
import type { Grant } from '../model/reach.ts';
import { isTask, type RunTerms, type Standing } from '../model/run.ts';
import { emptySite, type Sites } from '../reconcile/sites.ts';
import { sizeOf } from '../rollouts/steps/proof.ts';
import type { Revision } from '../store/revisions.ts';
import type { Reads } from '../store/store.ts';
import type { Watch } from './advance.ts';
import { describeTerms } from './describe.ts';
import { outlookOf } from './pace.ts';
import type { TaskSource, TaskTerms } from './task-source.ts';

export interface ProposalDeps {
  store: Reads<'runs' | 'namespaces' | 'revisions'>;
  sites: Sites;
  tasks: TaskSource;
  lease: Watch;
}

export interface Proposal {
  terms: RunTerms;
  steps?: string[];
  /** In name order. */
  hosts: Standing[];
  grants: Grant[];
  watchingSince: number;
  /** Names the hosts and what they are to do. */
  digest: string;
}

const defaultTimeoutMs = 600_000;
const defaultDrainTimeoutMs = 600_000;

function refuse(message: string): never {
  throw new TrueupError('invalid-request', `${message} Nothing was started.`);
}

function shareOf(given: number | string | undefined): Share | undefined {
  if (given === undefined) return undefined;
  return typeof given === 'number' ? { count: given } : { percent: Number.parseInt(given, 10) };
}

function durationOf(name: string, given: string | undefined): number | undefined {
  const ms = given === undefined ? undefined : parseDuration(given);
  if (ms !== undefined && ms > limits.runMs) refuse(`The ${name} can be ${formatDuration(limits.runMs)} at most.`);
  return ms;
}

async function workOf(
  tasks: TaskSource,
  namespace: string,
  revision: Revision | undefined,
  { command, user, task, params }: RunRequest,
): Promise<{ work: RunTerms['work']; given?: TaskTerms }> {
  if (task !== undefined) {
    if (command !== undefined) refuse('A run has either a command or a task, and this has both.');
    if (user !== undefined) refuse("A user goes only with a command. A task's steps name their own.");
    const given = await tasks.terms(namespace, revision, task, (params ?? {}) as JsonObject);
    return { work: { task, params: given.params, revision: revision?.number ?? 0 }, given };
  }
  if (command === undefined) refuse('A run needs a command or a task.');
  if (params !== undefined) refuse('Parameters go only with a task.');
  if (command[0] === '') refuse('The name of the program is empty.');
  return { work: { command, user, level: currentLevel } };
}

/** With `selected`, those are the hosts, and the request's target only describes them. */
export async function proposeRun(
  deps: ProposalDeps,
  namespace: string,
  request: RunRequest,
  selected?: string[],
): Promise<Proposal> {
  const { store } = deps;
  const { target } = request;
  if (JSON.stringify([target, request.command, request.params]).length > limits.runRequestChars)
    refuse(`A target with its command or parameters can have ${limits.runRequestChars} characters at most.`);
  const timeoutMs = durationOf('timeout', request.timeout);
  const waitOfflineMs = durationOf('wait for offline hosts', request.waitOffline);
  if (timeoutMs === 0) refuse('The timeout must be more than 0s.');
  if (request.batch === 0 || request.batch === '0%') refuse('A batch must have at least one host.');

  const { revision: number, grants } = await store.namespaces.get(namespace);
  const revision = await store.revisions.orEmpty(namespace, number);
  const { work, given } = await workOf(deps.tasks, namespace, revision, request);
  const site = revision ?? emptySite(namespace);
  const names = selected ?? (await hostsOfTarget(deps, site, target, (fault) => refuse(`The target: ${fault}`)));
  const standings = await store.runs.standings(names);
  const hosts = names.flatMap((name) => standings.get(name) ?? []);
  if (hosts.length === 0) refuse('The hosts that the target matched have just left the fleet.');

  const size = (share: Share | undefined, round: (count: number) => number): number =>
    share ? Math.min(hosts.length, sizeOf(share, hosts.length, round)) : hosts.length;
  const terms: RunTerms = {
    ...{ namespace, target, work },
    batch: Math.max(1, size(shareOf(request.batch) ?? given?.batch, Math.ceil)),
    maxFailed: size(shareOf(request.maxFailed) ?? given?.maxFailed, Math.floor),
    spread: given?.spread,
    drainTimeoutMs: given?.drain ? (given.drainTimeoutMs ?? defaultDrainTimeoutMs) : undefined,
    timeoutMs: timeoutMs ?? given?.timeoutMs ?? defaultTimeoutMs,
    waitOfflineMs: (waitOfflineMs ?? given?.waitOfflineMs) || undefined,
  };
  const members = hosts.map(({ name, enrolment }) => `${name} ${enrolment}`);
  const digest = sha256(canonicalJson([namespace, members, isTask(work) ? [work.task, work.revision] : null]));
  return { terms, steps: given?.steps, hosts, grants, digest, watchingSince: await deps.lease.watchingSince() };
}

export function previewOf({ terms, steps, hosts, grants, digest, watchingSince }: Proposal, now: number): RunPreview {
  return {
    ...describeTerms(terms),
    hosts: hosts.map((standing) => {
      const outlook = outlookOf(standing, terms, grants, { now, watchingSince });
      return { name: standing.name, ...(outlook && ('skipped' in outlook ? outlook : { waits: outlook.waits })) };
    }),
    steps,
    digest,
  };
}
