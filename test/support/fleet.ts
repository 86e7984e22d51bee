import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { operatorOf } from './operator.ts';
import { temporaryFolder } from './temporary-folder.ts';
import { type Build, startProgram, thisBuild, trueupIn, writeFiles } from './trueup-command.ts';
import { databaseOfTest } from './with-postgres.ts';

/** A long-running command that a test stops, kills and starts again. */
function restartable(firstBuild: Build, words: (build: Build) => string[]) {
  let build = firstBuild;
  let running: ReturnType<typeof startProgram> | undefined;
  let earlierLogs = '';
  const log = () => earlierLogs + (running ? running.output.stdout + running.output.stderr : '');
  const stop = async (signal: NodeJS.Signals = 'SIGTERM') => {
    running?.child.kill(signal);
    return running?.ended;
  };
  return {
    log,
    stop,
    kill: () => stop('SIGKILL'),
    signal: (signal: NodeJS.Signals) => running?.child.kill(signal),
    pid: () => running?.child.pid,
    build: () => build,
    /** Puts another build in its place, as an upgrade does. That one runs from the next start on. */
    install(other: Build) {
      build = other;
    },
    start() {
      earlierLogs = log();
      running = startProgram(words(build));
      // Its folder is removed afterwards, so it must have stopped writing.
      onTestFinished(async () => void (await stop('SIGKILL')));
      return running;
    },
  };
}

/** A real server process. It keeps its port when it is started again. */
export async function startServerProcess(dataDir: string, flags: string[] = [], build = thisBuild) {
  const adminFile = path.join(dataDir, 'admin.json');
  let listen = '127.0.0.1:0';
  const database = flags.includes('--database') ? undefined : await databaseOfTest(dataDir);
  const where = ['--data-dir', dataDir, ...(database ? ['--database', database] : [])];
  const process = restartable(build, ({ trueup }) => [trueup, 'server', ...where, '--listen', listen, ...flags]);
  const start = async () => {
    await process.start().shows('"url"');
    const config = JSON.parse(readFileSync(adminFile, 'utf8'));
    listen = new URL(config.url).host;
    return config;
  };
  return { ...process, dataDir, adminFile, config: await start(), start };
}

/** A real agent process, with a folder of its own as its machine. */
export function agentProcess(folder: string, name: string, token: string, flags: string[] = [], build = thisBuild) {
  const root = path.join(folder, 'root');
  const stateDir = path.join(folder, 'state');
  mkdirSync(root, { recursive: true });
  const where = ['--root', root, '--state-dir', stateDir];
  const process = restartable(build, ({ agent }) => [
    agent,
    'run',
    '--join',
    token,
    '--name',
    name,
    ...where,
    ...flags,
  ]);
  const pathOf = (file: string) => path.join(root, file);
  const read = (file: string) => (existsSync(pathOf(file)) ? readFileSync(pathOf(file), 'utf8') : undefined);
  return {
    ...process,
    ...{ name, root, stateDir, pathOf, read },
    write: (file: string, content: string) => writeFiles(root, { [file]: content }),
    remove: (file: string) => rmSync(pathOf(file), { recursive: true }),
    /** For a log that a command appends to. */
    linesOf: (file: string) => read(file)?.split('\n').filter(Boolean) ?? [],
    setFacts: (facts: object) => writeFiles(root, { 'etc/trueup/facts.d/test.json': JSON.stringify(facts) }),
    /** Runs another `trueup-agent` command on this machine. */
    command: (...args: string[]) => startProgram([process.build().agent, ...args, ...where]).ended,
  };
}

export interface FleetOptions {
  /** Names, or names with their labels. */
  hosts?: string[] | Record<string, Record<string, string>>;
  serverFlags?: string[];
  /** What the server, the agents and `trueup` are started from. */
  build?: Build;
}

/** A server and agents as real processes on loopback. They are killed when the test ends. */
export async function startFleet({ hosts = [], serverFlags, build = thisBuild }: FleetOptions = {}) {
  const folder = temporaryFolder();
  const server = await startServerProcess(path.join(folder, 'data'), serverFlags, build);
  const operator = operatorOf(server.config);
  const agents = new Map<string, ReturnType<typeof agentProcess>>();

  const untilConnected = (names = [...agents.keys()]) =>
    expect
      .poll(async () => {
        const reporting = (await operator.status()).filter(
          (host) => host.connected && !['unknown', 'converging'].includes(host.state),
        );
        return names.filter((name) => !reporting.some((host) => host.name === name));
      })
      .toEqual([]);
  const launch = async (name: string, labels = {}, agentBuild = build) => {
    const agent = agentProcess(path.join(folder, name), name, await operator.joinToken({ labels }), [], agentBuild);
    agents.set(name, agent);
    agent.start();
    return agent;
  };
  for (const [name, labels] of Array.isArray(hosts)
    ? hosts.map((name) => [name, {}] as const)
    : Object.entries(hosts)) {
    await launch(name, labels);
  }
  await untilConnected();
  const trueupOf = (other: Build) => trueupIn({ cwd: folder, env: { TRUEUP_CONFIG: server.adminFile } }, other);

  return {
    ...operator,
    folder,
    server,
    untilConnected,
    trueup: trueupOf(build),
    trueupOf,
    hosts: () => [...agents.values()],
    host(name: string) {
      const agent = agents.get(name);
      if (!agent) throw new Error(`The test started no host ${name}.`);
      return agent;
    },
    async join(name: string, labels = {}, agentBuild = build) {
      const agent = await launch(name, labels, agentBuild);
      await untilConnected([name]);
      return agent;
    },
  };
}

export type Fleet = Awaited<ReturnType<typeof startFleet>>;
export type Host = ReturnType<typeof agentProcess>;
