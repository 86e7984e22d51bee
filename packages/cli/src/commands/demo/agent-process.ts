import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { systemClock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import type { DemoFolder } from './demo-folder.ts';
import { installedFile } from './installation.ts';

export interface DemoAgent {
  assertRunning(): void;
  stop(): Promise<void>;
}

const stopGraceMs = 10_000;

/** The agent's stdin closes however the demo ends, SIGKILL included. This makes that stop the agent. */
const stopWithParent = `data:text/javascript,process.stdin.on('end',()=>process.kill(process.pid)).resume().unref()`;

export function startAgent(folder: DemoFolder, name: string, token: string): DemoAgent {
  const log = openSync(folder.logOf(name), 'a');
  const flags = ['--name', name, '--root', folder.rootOf(name), '--state-dir', folder.stateOf(name)];
  const child = spawn(
    process.execPath,
    ['--import', stopWithParent, installedFile('bin/trueup-agent'), 'run', ...flags],
    {
      stdio: ['pipe', log, log],
      env: { ...process.env, TRUEUP_JOIN_TOKEN: token },
      // Ctrl-C reaches only the demo, which stops the agents before their server.
      detached: true,
    },
  );
  closeSync(log);
  let running = true;
  const ended = new Promise((resolve) => child.once('exit', resolve).once('error', resolve)).then(() => {
    running = false;
  });
  return {
    assertRunning() {
      if (running) return;
      const lastLine = readFileSync(folder.logOf(name), 'utf8').trim().split('\n').at(-1);
      throw new TrueupError('demo-failed', `The agent of ${name} stopped. ${lastLine}`);
    },
    async stop() {
      child.kill('SIGTERM');
      const cancel = systemClock.after(stopGraceMs, () => child.kill('SIGKILL'));
      await ended;
      cancel();
    },
  };
}
