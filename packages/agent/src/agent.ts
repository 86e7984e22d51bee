// An agent is an engine, which enforces the host's catalog, and a link, which brings catalogs from a server and takes
// reports to it. Each goes on without the other. Around them are the facts, the control socket and self-upgrade.
import type { Clock } from '@trueup/shared/clock';
import { codeOf, messageOf } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import type { LogFault, LogOutput } from '@trueup/shared/log-output';
import { listenForCommands } from './control/control-socket.ts';
import { HostControl } from './control/host-control.ts';
import type { Enforcer } from './engine/enforcer.ts';
import { openMachineEngine } from './engine/real-machine.ts';
import { WatchedFacts } from './facts/watched-facts.ts';
import { createRunCommand } from './host/run-command.ts';
import { type DecommissionNote, writeNote } from './identity/decommission-note.ts';
import { type Identity, type IdentityStore, serverUrls } from './identity/identity.ts';
import { finishDecommission } from './installer/decommission.ts';
import { restoreJournal } from './installer/journal-copy.ts';
import { Releases, releasesHome } from './installer/releases.ts';
import { SelfUpgrade } from './installer/self-upgrade.ts';
import { Link } from './link/link.ts';
import { Problems } from './link/problems.ts';
import { downloadInto } from './transport/blob-download.ts';
import type { LinkRoute } from './transport/transport.ts';
import { dialWebSocket } from './transport/web-socket.ts';

export interface AgentOptions {
  root: string;
  stateDir: string;
  identity: Identity;
  store: IdentityStore;
  fullCheckMs?: number | undefined;
  /** The installed release that this process runs, if it is the service. */
  release?: string | undefined;
  clock: Clock;
  log: Log;
  logOutput?: LogOutput;
}

export interface Agent {
  /** Settles only if the host is decommissioned, once the agent has stopped by itself and wiped its state. */
  decommissioned: Promise<void>;
  stop(): Promise<void>;
}

async function openEngine(options: AgentOptions): ReturnType<typeof openMachineEngine> {
  const { root, stateDir, identity, fullCheckMs, log } = options;
  const settings = {
    root,
    stateDir,
    digestKey: identity.digestKey,
    fullCheckMs,
    log,
    asksFirst: true,
    mayReboot: true,
  };
  try {
    return await openMachineEngine(settings);
  } catch (error) {
    if (codeOf(error) !== 'journal-too-new' || !(await restoreJournal(stateDir))) throw error;
    log.warn({}, 'A release that failed its trial had upgraded the journal, so the earlier journal is back.');
    return openMachineEngine(settings);
  }
}

function isAtRest(enforcer: Enforcer): boolean {
  const { appliedVersion, catalog, running, reboot } = enforcer.agentReport();
  if (reboot?.deadline !== undefined) return false;
  // A restart would lose the outcome of an abandoned command.
  if (running?.some(({ abandoned }) => abandoned)) return false;
  if (enforcer.runs?.held().length) return false;
  return appliedVersion >= (catalog?.version ?? 0) && enforcer.awaitingConfirmation() === undefined;
}

/** The log can't tell of its own fault, so the host's status does. */
function reportLogFaults(output: LogOutput, problems: Problems): void {
  output.onFault = (fault: LogFault | undefined) =>
    problems.set('log', fault && { code: 'log-unwritable', message: `${fault.cause} ${fault.advice}`, fatal: false });
  output.onFault(output.fault);
}

/** How long slow facts may keep a starting agent from asking for its catalog. */
const factsWaitMs = 1000;

/** Resolves once commands are answered. Enforcing begins when a server has answered, or has failed to. */
export async function startAgent(options: AgentOptions): Promise<Agent> {
  const { root, stateDir, identity, store, release, clock, log } = options;
  const { engine: enforcer, blobs } = await openEngine(options);
  const stopping = new AbortController();
  const run = createRunCommand({ root, signal: stopping.signal });
  const problems = new Problems();
  if (options.logOutput) reportLogFaults(options.logOutput, problems);
  const common = { run, problems, clock, log };
  const facts = new WatchedFacts({ root, ...common });
  const isSettled = (): boolean => link.status().connected && isAtRest(enforcer);
  const releases = new Releases(releasesHome);
  const upgrade = release ? new SelfUpgrade({ releases, own: release, stateDir, isSettled, ...common }) : undefined;
  const ending = new AbortController();
  let stopped: Promise<void> | undefined;
  let leaving: Promise<void> | undefined;
  let onDecommission: (finished: Promise<void>) => void;
  const decommissioned = new Promise<void>((resolve) => {
    onDecommission = resolve;
  });
  let through: string | undefined;
  const onRoute = ({ proxy, bypassed }: LinkRoute): void => {
    through = proxy;
    const message = bypassed && `The server is reached without the proxy. ${bypassed.message}`;
    problems.set('proxy', message ? { code: 'proxy-bypassed', message, fatal: false } : undefined);
    if (message) log.warn({}, message);
  };
  const link: Link = new Link({
    identity,
    store,
    enforcer,
    facts,
    dial: (endpoint, listener) => dialWebSocket(endpoint, { ...listener, onRoute }),
    download: downloadInto(blobs),
    onStored: () => upgrade?.reachedServer(),
    onDecommissioned: (receipt, current) => {
      leaving ??= decommission(receipt, current);
    },
    ...common,
  });
  const linkStatus = () => ({ ...link.status(), ...(link.status().connected && { through }) });
  const running = { name: () => link.name, linkStatus, problems };
  const control = new HostControl({ name: identity.name, enforcer, clock, running });
  // A disk that is too full for the socket must not keep the agent from saying so.
  const stopListening = await listenForCommands(stateDir, (request) => control.answer(request)).catch((error) => {
    const message = `Commands on this host can't reach the agent until it restarts: ${messageOf(error)}`;
    problems.set('control', { code: 'no-control-socket', message, fatal: false });
    log.warn({}, message);
  });
  await upgrade?.start();
  // The first checkpoint should carry the facts, for the server to compile with. A new host has nothing else to wait for.
  void facts.start().then(() => link.start());
  const cancelEarlyStart = enforcer.agentReport().catalog && clock.after(factsWaitMs, () => link.start());

  async function stopParts(): Promise<void> {
    stopping.abort();
    cancelEarlyStart?.();
    facts.stop();
    await link.stop();
    await stopListening?.();
    await enforcer.stop();
    await upgrade?.stop();
  }

  async function decommission(receipt: string, current: Identity): Promise<void> {
    const owed = { receipt, urls: serverUrls(current), ca: current.trust.ca };
    const note: DecommissionNote = { name: current.name, at: new Date(clock.now()).toISOString(), owed };
    try {
      await writeNote(stateDir, note);
    } catch (error) {
      log.error({}, `The order to decommission this host could not be stored: ${messageOf(error)}`);
      leaving = undefined;
      return;
    }
    stopped ??= stopParts();
    const finished = stopped.then(() =>
      finishDecommission(note, { stateDir, release, clock, log, signal: ending.signal }),
    );
    onDecommission(finished);
    // Whoever awaits `decommissioned` hears of a failure.
    await finished.catch(() => {});
  }

  return {
    decommissioned,
    async stop() {
      ending.abort();
      stopped ??= stopParts();
      await Promise.all([stopped, leaving]);
    },
  };
}
