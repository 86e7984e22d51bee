// The benchmark's own processes, and calls to them.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { messageOf } from '@trueup/shared/errors';

type Methods = Record<string, (...args: never[]) => unknown>;
type Reply = { result: unknown } | { error: string };

export interface Remote<Served extends Methods> {
  pid: number;
  /** One at a time. */
  call<Name extends keyof Served>(
    name: Name,
    ...args: Parameters<Served[Name]>
  ): Promise<Awaited<ReturnType<Served[Name]>>>;
  stop(): Promise<void>;
}

/** No step takes this long unless something is broken. */
export const longestStepMs = 10 * 60_000;

/** Answers the parent's calls, and ends when the parent does. */
export function serveCalls(methods: Methods): void {
  process.on('disconnect', () => process.exit());
  process.on('message', async ([name, args]: [string, never[]]) => {
    try {
      process.send?.({ result: await methods[name]?.(...args) });
    } catch (error) {
      process.send?.({ error: messageOf(error) });
    }
  });
}

export function startRemote<Served extends Methods>(file: string, execArgv: string[] = []): Remote<Served> {
  const child = fork(file, { execArgv });
  const exited = once(child, 'exit');
  return {
    pid: child.pid ?? 0,
    async call(name, ...args) {
      child.send([name, args]);
      const [reply]: Reply[] = await Promise.race([
        once(child, 'message', { signal: AbortSignal.timeout(longestStepMs) }),
        exited.then(() => [{ error: `${path.basename(file)} has ended.` }]),
      ]);
      if (!reply || 'error' in reply) throw new Error(`${String(name)}: ${reply?.error}`);
      return reply.result as never;
    },
    async stop() {
      if (child.connected) child.disconnect();
      await exited;
    },
  };
}
