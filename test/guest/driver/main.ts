// Runs in the guest, and answers one JSON request per line with the real providers or engine.
// Node is slow to start there.
import { mkdirSync } from 'node:fs';
import { createInterface } from 'node:readline';
import type { Enforcer } from '@trueup/agent/engine/enforcer';
import { openMachineEngine } from '@trueup/agent/engine/real-machine';
import { readPendingUpdates } from '@trueup/agent/facts/updates';
import { builtInProviders } from '@trueup/agent/providers/built-in';
import { machineWith } from '@trueup/agent/providers/contract/contract';
import type { DriveRequest } from '@trueup/agent/providers/contract/drive';
import { standaloneContext } from '@trueup/agent/providers/contract/standalone-context';
import { messageOf } from '@trueup/shared/errors';

/** `planned` stands for the earlier steps of a preview, and `operation` for an id that a journal kept. */
export type DriverRequest = DriveRequest & { planned?: string[]; operation?: string };

const base = standaloneContext({ root: '/', stateDir: '/var/lib/test-driver' });
mkdirSync(base.stateDir, { recursive: true });

let engine: Enforcer | undefined;

const methods = {
  /** Hands a catalog to the real engine, which makes no full check: whatever drift it finds, an event showed. */
  async take(request: Parameters<Enforcer['take']>) {
    const options = { root: '/', stateDir: '/var/lib/test-engine', log: base.log, fullCheckMs: 86_400_000 };
    engine ??= (await openMachineEngine(options)).engine;
    engine.offline();
    await engine.take(...request);
  },

  async report() {
    return { policies: engine?.policyReports(), operations: engine?.unacknowledged(1000) };
  },

  pendingUpdates: (database: Parameters<typeof readPendingUpdates>[1]) => readPendingUpdates(base, database),

  async stopEngine() {
    await engine?.stop();
  },

  async drive({ planned = [], operation, ...request }: DriverRequest) {
    const commands: string[] = [];
    const context = {
      ...base,
      clock: { ...base.clock, id: () => operation ?? base.clock.id() },
      planned: (thing: string) => planned.includes(thing),
      run: (command: Parameters<typeof base.run>[0]) => {
        commands.push(command.argv.join(' '));
        return base.run(command);
      },
    };
    return { outcomes: await machineWith(builtInProviders, context).drive(request), commands };
  },
};

createInterface(process.stdin).on('line', async (line) => {
  const { id, method, request } = JSON.parse(line);
  const reply = await methods[method as keyof typeof methods](request).then(
    (result) => ({ result }),
    (error) => ({ error: messageOf(error) }),
  );
  process.stdout.write(`${JSON.stringify({ id, ...reply })}\n`);
});
