import type { drainRoutes } from '@trueup/shared/api/drains';
import { parseDuration } from '@trueup/shared/duration';
import { awaitDrain, type DrainAdminDeps, setDraining } from '../drains/drain-admin.ts';
import type { Handlers } from './call.ts';
import { requestOf } from './host-handlers.ts';

export const drainHandlers = (deps: DrainAdminDeps): Handlers<keyof typeof drainRoutes> => ({
  'GET /hosts/:host/drain': (call) =>
    awaitDrain(deps, requestOf(call), parseDuration(call.query.wait ?? '0s'), call.signal),

  'POST /hosts/:host/drain': (call) => setDraining(deps, requestOf(call), { draining: true, by: call.author }),

  'POST /hosts/:host/undrain': (call) => setDraining(deps, requestOf(call), { draining: false, by: call.author }),
});
