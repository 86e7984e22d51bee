import { PassThrough } from 'node:stream';
import type { Applied, changeRoutes } from '@trueup/shared/api/changes';
import { parseDuration } from '@trueup/shared/duration';
import type { FastifyReply } from 'fastify';
import { applyPlan } from '../changes/apply.ts';
import type { GateOptions } from '../changes/gate.ts';
import { diffRevisions, findRollout, listHistory } from '../changes/history.ts';
import { makePlan, requirePlannedSite } from '../changes/plans.ts';
import { numberIn } from '../common/page.ts';
import { Refusal } from '../common/refusal.ts';
import { problemOf } from '../http/problems.ts';
import { listOutputs } from '../reconcile/outputs.ts';
import { namespaceTag, refuseDuringRollout } from '../rollouts/changes.ts';
import { progressOf, waitUntilSettled } from '../rollouts/progress.ts';
import { rollBack } from '../rollouts/rollback.ts';
import { steerRollout } from '../rollouts/steer-rollouts.ts';
import type { StoredPlan } from '../store/plans.ts';
import type { Call, Handlers } from './call.ts';
import { throwIfRevoked } from './request-signal.ts';
import { siteIn } from './site-upload.ts';

type PlanCall = Call<'POST /namespaces/:namespace/plans'>;
type InNamespace = Pick<PlanCall, 'core' | 'params' | 'signal' | 'tag' | 'trail'>;

const progressEveryMs = 100;

async function currentTag({ core, params }: InNamespace): Promise<string> {
  return namespaceTag(await core.store.namespaces.get(params.namespace));
}

async function plan(call: PlanCall, onProgress?: GateOptions['onProgress']): Promise<StoredPlan> {
  const { core, params, query, request, signal } = call;
  call.precondition(await currentTag(call));
  const hostTimeoutMs = parseDuration(query['host-timeout'] ?? '30s');
  const stored = await makePlan(core, params.namespace, await siteIn(request), { hostTimeoutMs, onProgress, signal });
  throwIfRevoked(signal);
  return stored;
}

function streamPlan(call: PlanCall): FastifyReply {
  const { clock, log } = call.core;
  const lines = new PassThrough();
  const write = (line: object): void => void lines.write(`${JSON.stringify(line)}\n`);
  let toldAt = Number.NEGATIVE_INFINITY;
  const onProgress = (done: number, total: number): void => {
    if (done < total && clock.elapsed() - toldAt < progressEveryMs) return;
    toldAt = clock.elapsed();
    write({ progress: { done, total } });
  };
  void plan(call, onProgress)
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
  call: InNamespace & { query: { wait?: boolean; timeout?: string } },
  applied: Applied,
): Promise<Applied> {
  const { core, params, query, signal } = call;
  call.trail.made({ revision: applied.revision, unchanged: applied.unchanged, plan: applied.plan?.id ?? null });
  call.tag(await currentTag(call));
  if (!query.wait) return applied;
  const timeout = query.timeout ?? '10m';
  const progress = await waitUntilSettled(core, params.namespace, applied.rollout, parseDuration(timeout), signal);
  throwIfRevoked(signal);
  if (progress.succeeded) return { ...applied, progress };
  const failed = progress.unconverged.find(({ state }) => state === 'failed');
  const why = progress.settled
    ? (progress.rollout?.reason ?? `${failed?.name} failed: ${failed?.message}`)
    : `The fleet had not settled after ${timeout}.`;
  throw new Refusal('not-converged', `Revision ${applied.revision} did not converge. ${why}`, { ...applied, progress });
}

export const changeHandlers: Handlers<keyof typeof changeRoutes> = {
  'POST /namespaces/:namespace/plans': async (call) =>
    call.request.headers.accept?.includes('application/x-ndjson') ? streamPlan(call) : (await plan(call)).plan,

  'GET /namespaces/:namespace/plans/:plan': async ({ core, params }) =>
    (await core.store.plans.get(params.namespace, params.plan)).plan,

  'POST /namespaces/:namespace/revisions': async (call) => {
    const { core, params, query, request } = call;
    await refuseDuringRollout(core.store, params.namespace);
    const stored =
      query.plan === undefined ? await plan(call) : await core.store.plans.get(params.namespace, query.plan);
    if (query.plan !== undefined && Buffer.isBuffer(request.body) && request.body.length > 0) {
      requirePlannedSite(stored, await siteIn(request));
    }
    return conclude(call, await applyPlan(core, stored, query, call));
  },

  'GET /namespaces/:namespace/revisions': async (call) => {
    call.tag(await currentTag(call));
    return listHistory(call.core.store, call.params.namespace, call.query);
  },

  'GET /namespaces/:namespace/revisions/:revision/diff': ({ core, params, query }) =>
    diffRevisions(core.store, params.namespace, numberIn(params.revision) ?? 0, query.from),

  'GET /namespaces/:namespace/progress': ({ core, params, query }) =>
    progressOf(core, params.namespace, query.rollout, { listEarly: query.unconverged }),

  'GET /namespaces/:namespace/rollout': async (call) => {
    call.tag(await currentTag(call));
    return { rollout: await findRollout(call.core.store, call.params.namespace, call.query.id) };
  },

  'POST /namespaces/:namespace/rollout/pause': (call) =>
    steerRollout(call.core.store, call.params.namespace, 'pause', call),
  'POST /namespaces/:namespace/rollout/resume': (call) =>
    steerRollout(call.core.store, call.params.namespace, 'resume', call),
  'POST /namespaces/:namespace/rollout/abort': (call) =>
    steerRollout(call.core.store, call.params.namespace, 'abort', call),

  'POST /namespaces/:namespace/rollback': async (call) =>
    conclude(call, await rollBack(call.core, call.params.namespace, call.body, call)),

  'GET /namespaces/:namespace/outputs': async ({ core, params }) => ({
    outputs: await listOutputs(core, params.namespace),
  }),
};
