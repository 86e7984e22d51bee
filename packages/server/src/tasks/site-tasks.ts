// Tasks are declared in a site, and started as runs. This is what runs ask of them: the terms of a run, once when it
// starts, and the steps for each host, when its turn comes. Both come from the revision that the run has recorded, with
// that revision's secrets, so an apply in the middle of a run changes nothing about it. schedules.ts starts runs by
// the clock, and runner-access.ts says what a token that is limited to some tasks may start.

import type { CompiledTask } from '@trueup/language/compile/compiler';
import { checkTaskParams } from '@trueup/language/schema/task-params';
import { missingType } from '@trueup/language/settle/slots';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import type { JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Host } from '../model/host.ts';
import type { TaskWork } from '../model/run.ts';
import { type CompileDeps, CompilePass } from '../reconcile/compile-pass.ts';
import type { TaskBody, TaskSource, TaskTerms } from '../runs/task-source.ts';
import type { Revision } from '../store/revisions.ts';
import type { Reads } from '../store/store.ts';
import { findTask, unprovenNote } from './find-task.ts';

type TaskDeps = CompileDeps & { store: Reads<'hosts'> };

async function termsOf(
  store: Reads<'rollouts'>,
  namespace: string,
  revision: Revision | undefined,
  name: string,
  given: JsonObject,
): Promise<TaskTerms> {
  const { params, steps, batch, maxFailed, spread, drain, drainTimeoutMs, timeoutMs } = await findTask(
    store,
    namespace,
    revision,
    name,
  );
  const checked = checkTaskParams({ name, params: new Map(params.map((each) => [each.name, each])) }, given);
  if ('params' in checked) return { ...checked, steps, batch, maxFailed, spread, drain, drainTimeoutMs, timeoutMs };
  const faults = checked.problems
    .map(({ message }) => message)
    .join(' ')
    .slice(0, limits.messageChars);
  throw new TrueupError(
    'invalid-request',
    `${faults}${await unprovenNote(store, namespace, name)} Nothing was started.`,
  );
}

function bodyFor({ types }: Host, compiled: CompiledTask): TaskBody {
  if ('error' in compiled) return { status: 'failed', message: compiled.error };
  const lack = missingType({ types: compiled.types, linked: [] }, types);
  return lack ? { status: 'skipped', message: `It is unable to run this task. ${lack.reason}` } : compiled.rendered;
}

async function compileFor(deps: TaskDeps, namespace: string, work: TaskWork, hosts: Host[]): Promise<CompiledTask[]> {
  const { task, params } = work;
  const pass = await CompilePass.begin(deps);
  const revision = await pass.revision(namespace, work.revision);
  return deps.sites.with(revision, async (site) => {
    const requests = await pass.requests(
      revision,
      site,
      hosts.map((host) => ({ host })),
    );
    return deps.sites.compiler.compileTask(
      requests.map(({ host, store, secrets }) => ({ site, host, store, secrets, task, params })),
    );
  });
}

async function render(
  deps: TaskDeps,
  namespace: string,
  work: TaskWork,
  names: string[],
): Promise<Map<string, TaskBody>> {
  const hosts = [...(await deps.store.hosts.byName(names)).values()];
  const results = await compileFor(deps, namespace, work, hosts).catch((error: unknown) => {
    // Trying again would not help, and would keep other runs waiting.
    if (!['unreadable-revision', 'not-found'].includes(codeOf(error) ?? '')) throw error;
    return hosts.map(() => ({ error: messageOf(error).slice(0, limits.messageChars) }));
  });
  return new Map(hosts.flatMap((host, index) => (results[index] ? [[host.name, bodyFor(host, results[index])]] : [])));
}

export const siteTasks = (deps: TaskDeps): TaskSource => ({
  terms: (...asked) => termsOf(deps.store, ...asked),
  render: (...asked) => render(deps, ...asked),
});
