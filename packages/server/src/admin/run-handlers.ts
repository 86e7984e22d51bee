import type { runRoutes } from '@trueup/shared/api/runs';
import { isTask } from '../model/run.ts';
import { findRun, followRun, listRuns, showRun, summaryOf } from '../runs/describe.ts';
import { previewOf, proposeRun } from '../runs/propose.ts';
import { requestRun, type StartDeps } from '../runs/start.ts';
import { cancelRun } from '../runs/stop.ts';
import type { Hints } from '../store/store.ts';
import type { Caller } from '../store/tokens.ts';
import { authoriseRun, refusePastPace, withOwnKey } from '../tasks/runner-access.ts';
import type { Handlers } from './call.ts';
import { throwIfRevoked } from './request-signal.ts';

/** A command can print anything that root can read, so its output is for those who could have run it. */
const readsOutput = ({ role }: Caller): boolean => role !== 'viewer';

export const runHandlers = (deps: StartDeps & { store: Hints }): Handlers<keyof typeof runRoutes> => ({
  'POST /namespaces/:namespace/run-previews': async ({ params, body, caller }) => {
    authoriseRun(caller, body);
    return previewOf(await proposeRun(deps, params.namespace, body), Math.round(deps.clock.now()));
  },

  'POST /namespaces/:namespace/runs': async ({ params, body, caller, author, trail }) => {
    authoriseRun(caller, body);
    const request = withOwnKey(caller, body);
    const run = await requestRun(deps, params.namespace, request, author, caller.tasks && refusePastPace);
    const { id, target, work } = run;
    // The audit leaves a long body out, and must have the command all the same.
    trail.made({ run: id, target, ...(isTask(work) ? work : { command: work.command }) });
    return summaryOf(run);
  },

  'GET /runs': ({ query, caller }) => listRuns(deps.store, query, caller),

  'GET /runs/:id': async ({ params, query, caller }) =>
    showRun(deps.store, await findRun(deps.store, params.id, caller), query, readsOutput(caller)),

  'GET /runs/:id/results': async ({ params, query, caller, signal }) => {
    const { id } = await findRun(deps.store, params.id, caller);
    const reply = await followRun(deps, id, query, { showsOutput: readsOutput(caller), signal });
    throwIfRevoked(signal);
    return reply;
  },

  'POST /runs/:id/cancel': async ({ params, caller, author, trail }) => {
    const { id, namespace } = await findRun(deps.store, params.id, caller);
    trail.concerns(namespace);
    return summaryOf(await cancelRun(deps, id, author));
  },
});
