import { mkdirSync } from 'node:fs';
import path from 'node:path';
import { startAgent } from '@trueup/agent/agent';
import { enrolOnce } from '@trueup/agent/identity/enrol';
import { identityFile } from '@trueup/agent/identity/identity-file';
import { systemClock as clock } from '@trueup/shared/clock';
import { silentLog } from '@trueup/shared/log';

/** The real link, engine and providers, on a folder of their own and without the cost of a process. */
export async function startAgentInProcess(folder: string, name: string, token: string) {
  const [root, stateDir] = [path.join(folder, name, 'root'), path.join(folder, name, 'state')];
  for (const made of [root, stateDir]) mkdirSync(made, { recursive: true, mode: 0o700 });
  const store = identityFile(stateDir);
  const identity = await enrolOnce({ token, name, store, clock, signal: new AbortController().signal });
  const start = () => startAgent({ root, stateDir, identity, store, clock, log: silentLog });
  let agent = await start();
  return {
    name,
    stateDir,
    decommissioned: agent.decommissioned,
    stop: () => agent.stop(),
    async restart() {
      await agent.stop();
      agent = await start();
    },
    pathOf: (file: string) => path.join(root, file),
  };
}
