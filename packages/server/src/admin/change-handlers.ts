import { PassThrough } from 'node:stream';
import type { Applied, changeRoutes, Output } from '@trueup/shared/api/changes';
import { parseDuration } from '@trueup/shared/duration';
import type { Log } from '@trueup/shared/log';
import type { FastifyReply } from 'fastify';
import type { Applier } from '../changes/apply.ts';
import { applyPlan } from '../changes/apply.ts';
import type { GateOptions } from '../changes/gate.ts';
import { diffRevisions, findRollout, listHistory } from '../changes/history.ts';
import type { Planner } from '../changes/plans.ts';
import { makePlan, requirePlannedSite } from '../changes/plans.ts';
import { numberIn } from '../common/page.ts';
import { Refusal } from '../common/refusal.ts';
import { problemOf } from '../http/problems.ts';
import { controlRollout } from '../rollouts/control-rollout.ts';
import type { ProgressReader } from '../rollouts/progress.ts';
import { progressOf, waitUntilSettled } from '../rollouts/progress.ts';
import { namespaceTag, refuseDuringRollout } from '../rollouts/record-change.ts';
import type { RollbackContext } from '../rollouts/rollback.ts';
import { rollBack } from '../rollouts/rollback.ts';
import type { StoredPlan } from '../store/plans.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import type { Call, Handlers } from './call.ts';
import { throwIfRevoked } from './request-signal.ts';
import { siteIn } from './site-upload.ts';

type Changes = Planner &
  Applier &
  RollbackContext &
  ProgressReader & { store: StoreOf<'namespaces' | 'rollouts' | 'settings'> };

type PlanCall = Call<'POST /namespaces/:namespace/plans'>;
type InNamespace = Pick<PlanCall, 'params' | 'signal' | 'tag' | 'trail'>;

const progressEveryMs = 100;

async function currentTag(store: Reads<'namespaces'>, { params }: InNamespace): Promise<string> {
  return namespaceTag(await store.namespaces.get(params.namespace));
}

async function plan(planner: Planner, call: PlanCall, onProgress?: GateOptions['onProgress']): Promise<StoredPlan> {
  const { params, query, request, signal } = call;
  call.precondition(await currentTag(planner.store, call));
  const hostTimeoutMs = parseDuration(query['host-timeout'] ?? '30s');
  const stored = await makePlan(planner, params.namespace, await siteIn(request), {
    hostTimeoutMs,
    onProgress,
    signal,
  });
  throwIfRevoked(signal);
  return stored;
}

function streamPlan(planner: Planner, log: Log, call: PlanCall): FastifyReply {
  const { clock } = planner;
  const lines = new PassThrough();
  const write = (line: object): void => void lines.write(`${JSON.stringify(line)}\n`);
  let toldAt = Number.NEGATIVE_INFINITY;
  const onProgress = (done: number, total: number): void => {
    if (done < total && clock.elapsed() - toldAt < progressEveryMs) return;
    toldAt = clock.elapsed();
    write({ progress: { done, total } });
  };
  void plan(planner, call, onProgress)
    .then(
      (stored) => write({ plan: stored.plan }),
      (error: unknown) => {
        const problem = problemOf(error, log);
        write({ problem });
        return call.trail.end(problem);
      },
    )
    .finally(() => lines.end());
  return call.reply.type('application/x-ndjson').send(lines);
}

/** With `wait`, a change that fails or takes too long is an error, so that `curl --fail` is enough for a CI job. */
async function conclude(
  reader: ProgressReader,
  call: InNamespace & { query: { wait?: boolean; timeout?: string } },
  applied: Applied,
): Promise<Applied> {
  const { params, query, signal } = call;
  call.trail.made({ revision: applied.revision, unchanged: applied.unchanged, plan: applied.plan?.id ?? null });
  call.tag(await currentTag(reader.store, call));
  if (!query.wait) return applied;
  const timeout = query.timeout ?? '10m';
  const progress = await waitUntilSettled(reader, params.namespace, applied.rollout, parseDuration(timeout), signal);
  throwIfRevoked(signal);
  if (progress.succeeded) return { ...applied, progress };
  const failed = progress.unconverged.find(({ state }) => state === 'failed');
  const why = progress.settled
    ? (progress.rollout?.reason ?? `${failed?.name} failed: ${failed?.message}`)
    : `The fleet had not settled after ${timeout}.`;
  throw new Refusal('not-converged', `Revision ${applied.revision} did not converge. ${why}`, { ...applied, progress });
}

export const changeHandlers = (
  changes: Changes,
  listOutputs: (namespace: string) => Promise<Output[]>,
  log: Log,
): Handlers<keyof typeof changeRoutes> => ({
  'POST /namespaces/:namespace/plans': async (call) =>
    call.request.headers.accept?.includes('application/x-ndjson')
      ? streamPlan(changes, log, call)
      : (await plan(changes, call)).plan,

  'GET /namespaces/:namespace/plans/:plan': async ({ params }) =>
    (await changes.store.plans.get(params.namespace, params.plan)).plan,

  'POST /namespaces/:namespace/revisions': async (call) => {
    const { params, query, request } = call;
    await refuseDuringRollout(changes.store, params.namespace);
    const stored =
      query.plan === undefined
        ? await plan(changes, call)
        : await changes.store.plans.get(params.namespace, query.plan);
    if (query.plan !== undefined && Buffer.isBuffer(request.body) && request.body.length > 0) {
      requirePlannedSite(stored, await siteIn(request));
    }
    return conclude(changes, call, await applyPlan(changes, stored, query, call));
  },

  'GET /namespaces/:namespace/revisions': async (call) => {
    call.tag(await currentTag(changes.store, call));
    return listHistory(changes.store, call.params.namespace, call.query);
  },

  'GET /namespaces/:namespace/revisions/:revision/diff': ({ params, query }) =>
    diffRevisions(changes.store, params.namespace, numberIn(params.revision) ?? 0, query.from),

  'GET /namespaces/:namespace/progress': ({ params, query }) =>
    progressOf(changes, params.namespace, query.rollout, { listEarly: query.unconverged }),

  'GET /namespaces/:namespace/rollout': async (call) => {
    call.tag(await currentTag(changes.store, call));
    return { rollout: await findRollout(changes.store, call.params.namespace, call.query.id) };
  },

  'POST /namespaces/:namespace/rollout/pause': (call) =>
    controlRollout(changes.store, call.params.namespace, 'pause', call),
  'POST /namespaces/:namespace/rollout/resume': (call) =>
    controlRollout(changes.store, call.params.namespace, 'resume', call),
  'POST /namespaces/:namespace/rollout/abort': (call) =>
    controlRollout(changes.store, call.params.namespace, 'abort', call),

  'POST /namespaces/:namespace/rollback': async (call) =>
    conclude(changes, call, await rollBack(changes, call.params.namespace, call.body, call)),

  'GET /namespaces/:namespace/outputs': async ({ params }) => ({
    outputs: await listOutputs(params.namespace),
  }),
});
