import { createCompiler } from '@trueup/language/compile/create-compiler';
import { systemClock } from '@trueup/shared/clock';
import { silentLog } from '@trueup/shared/log';
import { onTestFinished } from 'vitest';
import { Vault } from './common/vault.ts';
import { openControlPlane } from './control-plane.ts';

type Backend = Parameters<typeof openControlPlane>[0]['backend'];

/** A server that never leads, so no background task changes what a test writes. It is closed with the test. */
export async function openIdlePlane(backend: Backend, clock = systemClock) {
  const compiler = createCompiler({ saltKey: 'salt' });
  const plane = await openControlPlane({
    backend: { ...backend, leads: () => false },
    ...{ compiler, vault: new Vault(Buffer.alloc(32)), clock, log: silentLog },
    ...{ tuning: { heartbeatMs: 60_000, gateWindow: 4 }, url: () => 'https://localhost' },
  });
  onTestFinished(plane.close);
  return { plane, compiler };
}
