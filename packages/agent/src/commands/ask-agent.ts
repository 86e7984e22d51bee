import { systemClock as clock, sleep } from '@trueup/shared/clock';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { silentLog } from '@trueup/shared/log';
import { askRunningAgent } from '../control/control-socket.ts';
import { type ControlRequest, HostControl, type HostStatus } from '../control/host-control.ts';
import { type Identity, isEnrolled } from '../identity/identity.ts';
import { identityFile } from '../identity/identity-file.ts';
import type { Place } from './place.ts';

/** An agent that is starting or stopping holds the lock and doesn't answer. */
const patienceMs = 30_000;

/** Only `check` may change the machine. */
async function answerAlone(place: Place, { name, digestKey }: Identity, request: ControlRequest): Promise<HostStatus> {
  const { openMachineEngine } = await import('../engine/machine-engine.ts');
  const passive = request.command !== 'check';
  const { engine: enforcer } = await openMachineEngine({ ...place, log: silentLog, digestKey, passive });
  try {
    const control = new HostControl({ name, enforcer, clock });
    if (!passive) enforcer.offline();
    return await control.answer(request);
  } finally {
    await enforcer.stop();
  }
}

/** Asks the running agent, or opens the journal itself when none runs. */
export async function askAgent(place: Place, request: ControlRequest): Promise<HostStatus> {
  const identity = await identityFile(place.stateDir).load();
  if (!isEnrolled(identity)) {
    throw new TrueupError(
      'not-enrolled',
      `No agent has joined a server from ${place.stateDir}. Run "trueup-agent install --join TOKEN", or give the agent's --state-dir or --root.`,
    );
  }
  const deadline = clock.elapsed() + patienceMs;
  for (;;) {
    try {
      return (await askRunningAgent(place.stateDir, request)) ?? (await answerAlone(place, identity, request));
    } catch (error) {
      if (codeOf(error) !== 'state-locked' || clock.elapsed() > deadline) throw error;
      await sleep(clock, 200);
    }
  }
}
