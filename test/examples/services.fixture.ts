import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { constants } from 'node:os';
import path from 'node:path';
import { Failure } from '@trueup/agent/providers/provider';
import { serviceProvider } from '@trueup/agent/providers/services/service';
import { jobVerb } from '@trueup/agent/providers/services/service-plan';
import { missingUnit } from '@trueup/agent/providers/services/unit-status';
import { vi } from 'vitest';
import { standIn } from './stand-ins.fixture.ts';

/** Both run as their units do: a master in the foreground, which a signal reloads. */
const daemons = {
  nginx: {
    words: ['-e', 'stderr', '-g', 'daemon off;', '-c', 'etc/nginx/nginx.conf'],
    test: ['-t', '-q', '-c', 'etc/nginx/nginx.conf'],
    reload: 'SIGHUP',
  },
  haproxy: {
    words: ['-W', '-db', '-f', 'etc/haproxy/haproxy.cfg'],
    test: ['-c', '-f', 'etc/haproxy/haproxy.cfg'],
    reload: 'SIGUSR2',
  },
};

const workersOf = ({ pid }) => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);

/** haproxy's master starts itself anew after it has forked its workers, and loses a signal that comes meanwhile. */
function awaitsSignal({ pid }, signal: string) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const isIn = (mask: string) =>
    (BigInt(`0x${status.match(`${mask}:\\s*(\\w+)`)[1]}`) >> BigInt(constants.signals[signal] - 1)) % 2n === 1n;
  return /^State:\s*S/m.test(status) && isIn('SigCgt') && !isIn('SigBlk');
}

/** In place of systemd. It really starts and reloads nginx and haproxy. Those in `running` are up, with no process. */
export function serviceStandIn(root: string, running: string[], onJob: (job: string) => void) {
  const masters = new Map<string, ReturnType<typeof spawn>>();
  const endings = [];

  async function startOrReload(name: string) {
    const [program, { words, test, reload }] = [path.join(root, 'bin', name), daemons[name]];
    const old = masters.has(name) ? workersOf(masters.get(name)) : [];
    if (masters.has(name)) {
      // This also renews the copy of the config that the master reads.
      execFileSync(program, test, { cwd: root, stdio: 'pipe' });
      masters.get(name).kill(reload);
    } else {
      masters.set(name, spawn(program, words, { cwd: root, stdio: 'ignore' }));
      endings.push(once(masters.get(name), 'exit'));
    }
    const isUp = () => {
      const master = masters.get(name);
      if (readFileSync(`/proc/${master.pid}/cmdline`, 'utf8').startsWith('/bin/sh')) return false;
      const workers = workersOf(master);
      return workers.length > 0 && workers.every((pid) => !old.includes(pid)) && awaitsSignal(master, reload);
    };
    await vi.waitUntil(isUp, { timeout: 60_000 });
  }

  const hooks = { whileDown: async () => {} };

  /** It stops gracefully, as Debian's unit of nginx does. */
  async function restart(name: string) {
    onJob(`restart ${name}`);
    const master = masters.get(name);
    master.kill('SIGQUIT');
    await once(master, 'exit');
    await hooks.whileDown();
    masters.delete(name);
    await startOrReload(name);
  }

  // The host's `systemctl restart NAME` asks this socket.
  const socket = path.join(root, 'run/services.sock');
  const manager = createServer(({ url }, reply) => {
    restart(path.basename(url)).then(
      () => reply.end(),
      () => reply.writeHead(500).end(),
    );
  }).listen(socket);
  const systemctl = `#!/bin/sh\ntest "$1" = restart && exec curl -fsS --noproxy '*' --unix-socket ${socket} "http://localhost/$2"\n`;
  writeFileSync(path.join(root, 'bin/systemctl'), systemctl, { mode: 0o755 });

  return {
    hooks,
    provider: standIn(serviceProvider, {
      observe({ name }) {
        const ActiveState = running.includes(name) || masters.has(name) ? 'active' : 'inactive';
        return { name, unit: { ...missingUnit(name), LoadState: 'loaded', UnitFileState: 'enabled', ActiveState } };
      },
      async change({ resource: { name, spec }, observed, notified }) {
        if (existsSync(path.join(root, 'run', `${name}.is-broken`))) return new Failure('It did not stay up.');
        onJob(`${jobVerb(spec, observed, notified)} ${name}`);
        if (!running.includes(name)) await startOrReload(name);
      },
    }),
    async stopAll() {
      manager.close();
      for (const master of masters.values()) master.kill('SIGTERM');
      await Promise.all(endings);
    },
  };
}
