import { mkdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { openEngine } from '@trueup/agent/engine/engine';
import { onRealMachine } from '@trueup/agent/engine/real-machine';
import { WatchedFacts } from '@trueup/agent/facts/watched-facts';
import { standardPath } from '@trueup/agent/host/process/command';
import { enrolOnce } from '@trueup/agent/identity/enrol';
import { identityFile } from '@trueup/agent/identity/identity-file';
import { claimStateFolder } from '@trueup/agent/journal/state-folder';
import { Link } from '@trueup/agent/link/link';
import { Problems } from '@trueup/agent/link/problems';
import { downloadInto } from '@trueup/agent/transport/blob-download';
import { dialWebSocket } from '@trueup/agent/transport/web-socket';
import { PathWatcher } from '@trueup/agent/watchers/path-watcher';
import { systemClock as clock } from '@trueup/shared/clock';
import { silentLog as log } from '@trueup/shared/log';
import { expect, onTestFinished } from 'vitest';
import type { Operator } from '../support/operator.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { writeFiles } from '../support/trueup-command.ts';
import { serviceStandIn } from './services.fixture.ts';
import { firewallStandIn, layOutMachine, packageStandIn, userStandIn, writePackages } from './stand-ins.fixture.ts';

export const osReleases = { debian: 'ID=debian\nVERSION_ID=12\n', redhat: 'ID=rocky\nID_LIKE=rhel\nVERSION_ID=9.5\n' };

interface Machine {
  role: string;
  /** In place of the test machine's own, as `facts.network.ipv4`. */
  address?: string;
  family?: keyof typeof osReleases;
  packages?: Record<string, string>;
  running?: string[];
}

/** The agent's real link, facts and engine, with the real providers of all types that work in a folder. */
async function startAgentOn(root: string, stateDir: string, identity, standIns, address?: string) {
  const onStop = claimStateFolder(stateDir);
  const real = onRealMachine({ root, stateDir, digestKey: identity.digestKey, log });
  const { run, blobs } = real.machine;
  const PATH = `${root}/bin:${standardPath}`;
  const enforcer = await openEngine({
    ...real,
    providers: [...real.providers.filter(({ needsRealMachine }) => !needsRealMachine), ...standIns],
    machine: { ...real.machine, run: (command) => run({ ...command, env: { PATH, ...command.env } }) },
    watcher: new PathWatcher(root),
    onStop,
  });
  const watched = new WatchedFacts({ root, run, problems: new Problems(), clock, log });
  await watched.start();
  const reported = { ...watched.facts(), network: { ipv4: address } };
  const facts = {
    facts: () => reported,
    packages: () => watched.packages(),
    onChange: (listener) => watched.onChange(listener),
  };
  const [store, download] = [identityFile(stateDir), downloadInto(blobs)];
  const link = new Link({ identity, store, enforcer, facts, dial: dialWebSocket, download, clock, log });
  link.start();
  return async () => {
    watched.stop();
    await link.stop();
    await enforcer.stop();
  };
}

/** Resolves once the host has reported. It does nothing on the server but use a join token. */
export async function joinHost(operator: Operator, name: string, machine: Machine) {
  const { role, address, family = 'debian', packages = { base: '1' }, running = [] } = machine;
  const folder = temporaryFolder();
  const [root, stateDir] = [path.join(folder, 'root'), path.join(folder, 'state')];
  mkdirSync(stateDir, { mode: 0o700 });
  layOutMachine(root);
  writePackages(root, packages);
  writeFiles(root, { 'etc/os-release': osReleases[family] });
  const [jobs, firewall] = [[], new Map()];
  const services = serviceStandIn(root, running, (job) => jobs.push(job));
  const standIns = [packageStandIn(root), userStandIn(root), firewallStandIn(firewall), services.provider];

  const token = await operator.joinToken({ labels: { role } });
  const signal = new AbortController().signal;
  const identity = await enrolOnce({ token, name, store: identityFile(stateDir), clock, signal });
  let stopAgent: (() => Promise<void>) | undefined;
  const host = {
    ...{ name, root, firewall },
    /** What was done to its services, such as `restart nginx`. */
    jobs,
    /** `whileDown` runs between the stop and the start of a `systemctl restart`. */
    hooks: services.hooks,
    read: (file: string) => readFileSync(path.join(root, file), 'utf8'),
    async start() {
      stopAgent = await startAgentOn(root, stateDir, identity, standIns, address);
      await expect.poll(() => operator.show(name)).toMatchObject({ connected: true, facts: { os: { family } } });
    },
    async stop() {
      await stopAgent?.();
      stopAgent = undefined;
    },
  };
  onTestFinished(() => host.stop().then(services.stopAll));
  await host.start();
  return host;
}

export async function setSecrets({ api }: Operator, secrets: Record<string, string>) {
  for (const [name, value] of Object.entries(secrets))
    await api.call(`PUT /namespaces/default/secrets/${name}`, { value });
}
