// A real server and one real agent, as processes on loopback.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { type AdminConfig, adminApi } from '../../test/support/admin-api.ts';
import { inTemporaryFolder, trueup } from '../programs.ts';
import { checkFiles, type ManagedFile, siteFor, workloadUnder } from './workload.ts';

export interface RunningHost {
  server: AdminConfig;
  /** The same, as `TRUEUP_CONFIG` names it. */
  configFile: string;
  agentPid: number;
  stateDir: string;
  /** By their real paths. */
  files: ManagedFile[];
  /** Starts a program that ends with the others, and gives its pid once it has printed `ready`. */
  start(argv: string[], ready: string): Promise<number>;
}

const patienceMs = 60_000;

export async function until(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = performance.now() + patienceMs; !(await holds()); await delay(50)) {
    if (performance.now() > deadline) throw new Error(`Waited in vain for ${what}.`);
  }
}

async function start(children: ChildProcess[], [program = '', ...args]: string[], ready: string): Promise<number> {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  children.push(child);
  let isReady = false;
  child.stdout.on('data', (chunk) => {
    isReady ||= String(chunk).includes(ready);
  });
  await until(`${program} to start`, () => isReady);
  return child.pid ?? Number.NaN;
}

async function kill(child: ChildProcess): Promise<void> {
  if (child.kill('SIGKILL')) await once(child, 'exit');
}

/** The agent has converged on `count` files when `work` begins. */
export function withRunningHost<Result>(count: number, work: (host: RunningHost) => Promise<Result>): Promise<Result> {
  return inTemporaryFolder(async (folder) => {
    const children: ChildProcess[] = [];
    try {
      await start(children, [trueup, 'server', '--data-dir', `${folder}/data`, '--listen', '127.0.0.1:0'], '"url"');
      const configFile = `${folder}/data/admin.json`;
      const server: AdminConfig = JSON.parse(readFileSync(configFile, 'utf8'));
      const { call } = adminApi(server);
      const { token } = await call('POST /join-tokens', {});
      const [root, stateDir] = [`${folder}/root`, `${folder}/state`];
      const flags = ['--join', token, '--name', 'bench', '--root', root, '--state-dir', stateDir];
      const agentPid = await start(children, [`${trueup}-agent`, 'run', ...flags], 'has started');
      await until('the agent to report', async () => (await call('GET /hosts')).hosts[0]?.state === 'converged');
      const site = siteFor(workloadUnder('/managed', count));
      await call('POST /namespaces/default/revisions?wait', site, { 'content-type': 'application/yaml' });
      const { files } = workloadUnder(`${root}/managed`, count);
      checkFiles(files, 'The agent');
      return await work({
        server,
        configFile,
        agentPid,
        stateDir,
        files,
        start: (argv, ready) => start(children, argv, ready),
      });
    } finally {
      for (const child of children.reverse()) await kill(child);
    }
  });
}
