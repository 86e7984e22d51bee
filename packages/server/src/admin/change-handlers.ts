import { PassThrough } from 'node:stream';
import type { Applied, changeRoutes } from '@trueup/shared/api/changes';
import { parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import type { FastifyReply } from 'fastify';
import { type ApplyDeps, applyPlan } from '../changes/apply.ts';
import type { GateOptions } from '../changes/gate.ts';
import { diffRevisions, findRollout, listHistory } from '../changes/history.ts';
import { makePlan, type PlanDeps, requirePlannedSite } from '../changes/plans.ts';
import { type ProgressDeps, progressOf, waitUntilSettled } from '../changes/progress.ts';
import { numberIn } from '../common/page.ts';
import { Refusal } from '../common/refusal.ts';
import { type ProblemDeps, problemOf } from '../http/problems.ts';
import { steer } from '../inputs/control-inputs.ts';
import { listOutputs } from '../reconcile/outputs.ts';
import { listOpenRollouts } from '../rollouts/describe.ts';
import { type ChangeRepositories, namespaceTag, refuseDuringRollout } from '../rollouts/record-change.ts';
import { type RollbackDeps, rollBack } from '../rollouts/rollback.ts';
import type { StoredPlan } from '../store/plans.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import type { Call, Handlers } from './call.ts';
import { throwIfRevoked } from './request-signal.ts';
import { siteReceiver, type Upload } from './site-upload.ts';

type ChangeDeps = PlanDeps &
  ApplyDeps &
  RollbackDeps &
  ProgressDeps &
  ProblemDeps & { store: StoreOf<ChangeRepositories | 'settings'> };

type PlanCall = Call<'POST /namespaces/:namespace/plans'>;
type InNamespace = Pick<PlanCall, 'params' | 'signal' | 'tag' | 'trail'>;

const progressEveryMs = 100;

async function currentTag(store: Reads<'namespaces'>, { params }: InNamespace): Promise<string> {
  return namespaceTag(await store.namespaces.get(params.namespace));
}

async function plan(
  deps: PlanDeps,
  call: PlanCall,
  { site, release }: Upload,
  onProgress?: GateOptions['onProgress'],
): Promise<StoredPlan> {
  const { params, query, signal } = call;
  try {
    call.precondition(await currentTag(deps.store, call));
    if (!site) throw new TrueupError('invalid-request', 'Send a site as the body, or name a plan with "?plan=ID".');
    const hostTimeoutMs = parseDuration(query['host-timeout'] ?? '30s');
    const options = { hostTimeoutMs, onProgress, signal, release, limit: query.limit };
    const stored = await makePlan(deps, params.namespace, site, options);
    throwIfRevoked(signal);
    return stored;
  } finally {
    await release();
  }
}

function streamPlan(deps: ChangeDeps, call: PlanCall, upload: Upload): FastifyReply {
  const { clock } = deps;
  const lines = new PassThrough();
  const write = (line: object): void => void lines.write(`${JSON.stringify(line)}\n`);
  let toldAt = Number.NEGATIVE_INFINITY;
  const onProgress = (done: number, total: number): void => {
    if (done < total && clock.elapsed() - toldAt < progressEveryMs) return;
    toldAt = clock.elapsed();
    write({ progress: { done, total } });
  };
  void plan(deps, call, upload, onProgress)
    .then(
      (stored) => write({ plan: stored.plan }),
      (error: unknown) => {
        const problem = problemOf(error, deps);
        write({ problem });
        return call.trail.end(problem);
      },
    )
    .finally(() => lines.end());
  return call.reply.type('application/x-ndjson').send(lines);
}

/** With `wait`, a change that fails or takes too long is an error, so that `curl --fail` is enough for a CI job. */
async function conclude(
  deps: ProgressDeps,
  call: InNamespace & { query: { wait?: boolean; timeout?: string } },
  applied: Applied,
): Promise<Applied> {
  const { params, query, signal } = call;
  call.trail.made({ revision: applied.revision, unchanged: applied.unchanged, plan: applied.plan?.id ?? null });
  call.tag(await currentTag(deps.store, call));
  if (!query.wait) return applied;
  const timeout = query.timeout ?? '10m';
  const progress = await waitUntilSettled(deps, params.namespace, applied.rollout, parseDuration(timeout), signal);
  throwIfRevoked(signal);
  if (progress.succeeded) return { ...applied, progress };
  const failed = progress.unconverged.find(({ state }) => state === 'failed');
  const stopped = (wanted: string): string | undefined =>
    progress.open?.findLast(({ kind, failed }) => kind === wanted && failed.length > 0)?.waits.message;
  const why = progress.settled
    ? (stopped('catch-up') ??
      progress.rollout?.reason ??
      (failed ? `${failed.name} failed: ${failed.message}` : stopped('inputs')))
    : `The fleet had not settled after ${timeout}.`;
  throw new Refusal('not-converged', `Revision ${applied.revision} did not converge. ${why}`, { ...applied, progress });
}

/** `spoolFolder` is where uploads wait. */
export function changeHandlers(deps: ChangeDeps, spoolFolder: string): Handlers<keyof typeof changeRoutes> {
  const receive = siteReceiver(deps.clock, spoolFolder, deps.sites.compiler);
  return {
    'POST /namespaces/:namespace/plans': async (call) =>
      call.request.headers.accept?.includes('application/x-ndjson')
        ? streamPlan(deps, call, await receive(call))
        : (await plan(deps, call, await receive(call))).plan,

    'GET /namespaces/:namespace/plans/:plan': async ({ params }) =>
      (await deps.store.plans.get(params.namespace, params.plan)).plan,

    'POST /namespaces/:namespace/revisions': async (call) => {
      const { params, query } = call;
      const earlier = query.plan === undefined ? undefined : await deps.store.plans.get(params.namespace, query.plan);
      await refuseDuringRollout(deps.store, params.namespace, {
        hasLimit: (earlier?.plan ?? query).limit !== undefined,
      });
      if (earlier && query.limit !== undefined && query.limit !== earlier.plan.limit) {
        const made = earlier.plan.limit === undefined ? 'without --limit' : `with --limit ${earlier.plan.limit}`;
        throw new TrueupError('plan-outdated', `That plan was made ${made}. Plan again with the limit that you want.`);
      }
      const upload = await receive(call);
      const stored = earlier ?? (await plan(deps, call, upload));
      await upload.release();
      if (earlier && upload.site) requirePlannedSite(earlier, upload.site);
      return conclude(deps, call, await applyPlan(deps, stored, query, call));
    },

    'GET /namespaces/:namespace/revisions': async (call) => {
      call.tag(await currentTag(deps.store, call));
      return listHistory(deps.store, call.params.namespace, call.query);
    },

    'GET /namespaces/:namespace/revisions/:revision/diff': ({ params, query }) =>
      diffRevisions(deps.store, params.namespace, numberIn(params.revision) ?? 0, query.from),

    'GET /namespaces/:namespace/progress': ({ params, query }) =>
      progressOf(deps, params.namespace, query.rollout, { listEarly: query.unconverged }),

    'GET /namespaces/:namespace/rollout': async (call) => {
      call.tag(await currentTag(deps.store, call));
      return findRollout(deps.store, call.params.namespace, call.query.id);
    },

    'GET /rollouts': async ({ caller }) => ({ rollouts: await listOpenRollouts(deps.store, caller.namespaces) }),

    'POST /namespaces/:namespace/rollout/pause': (call) =>
      steer(deps.store, call.params.namespace, 'pause', call, call.query),
    'POST /namespaces/:namespace/rollout/resume': (call) =>
      steer(deps.store, call.params.namespace, 'resume', call, call.query),
    'POST /namespaces/:namespace/rollout/promote': (call) =>
      steer(deps.store, call.params.namespace, 'promote', call, call.query),
    'POST /namespaces/:namespace/rollout/abort': (call) =>
      steer(deps.store, call.params.namespace, 'abort', call, call.query),

    'POST /namespaces/:namespace/rollback': async (call) =>
      conclude(deps, call, await rollBack(deps, call.params.namespace, call.body, call)),

    'GET /namespaces/:namespace/outputs': async ({ params }) => ({
      outputs: await listOutputs(deps, params.namespace),
    }),
  };
}
