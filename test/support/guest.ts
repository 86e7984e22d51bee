// A Debian machine with systemd as PID 1, in QEMU under software emulation. Whatever touches units, accounts,
// mounts, sysctls or the firewall is tested in it. It is slow: boot one per suite, and start few processes in it.
import { type ChildProcess, type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { developerProxy } from './developer-proxy.ts';

/** For `describeWith`. */
export const guestNeeds = ['root', 'qemu-system-x86_64', 'mmdebstrap', 'dpkg-scanpackages', 'ssh', 'socat', 'setpriv'];
/** For the hook that starts a guest. It may have to wait for the image. */
export const guestStartMs = 1_200_000;
/** Where the guest finds this machine's forwarded loopback ports. It reaches nothing else. */
export const hostAddress = '10.0.2.100';
/** The guest's copy of Node, which is not on its PATH. */
export const guestNode = '/opt/test/node';

const bootMs = 600_000;

/** Each has a file in guest/systems. Only long suites may use Debian 13, whose image CI doesn't build. */
export type GuestSystem = 'debian-12' | 'debian-13';

export interface GuestOptions {
  /** Default: Debian 12. */
  system?: GuestSystem;
  /** Boots with SELinux in enforcing mode, which only Debian 13's image is labelled for. */
  selinux?: boolean;
  /** Ports on this machine's 127.0.0.1, which the guest reaches at `hostAddress`. Nothing need listen yet. */
  forward?: number[];
  /** Ports of the guest, which this machine reaches at 127.0.0.1 and `guest.portFor(port)`. */
  expose?: number[];
}

export interface GuestResult {
  status: number | null;
  stdout: string;
  stderr: string;
}

export const quote = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;

export class Guest {
  constructor(
    private readonly image: string,
    private readonly folder: string,
    private readonly ports: Map<number, number>,
    private readonly qemu: ChildProcess,
  ) {}

  portFor(guestPort: number): number {
    const port = this.ports.get(guestPort);
    if (port === undefined) throw new Error(`Port ${guestPort} of the guest is not exposed.`);
    return port;
  }

  /** Starts a shell script as root. All calls share one ssh connection. */
  spawn(script: string): ChildProcessWithoutNullStreams {
    return spawn('ssh', this.sshArguments(['-o', 'ControlMaster=no'], script));
  }

  async attempt(script: string, input?: string | Uint8Array): Promise<GuestResult> {
    const child = this.spawn(script);
    child.stdin.on('error', () => {}).end(input);
    const [stdout, stderr, [status]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, 'close'),
    ]);
    return { status, stdout, stderr };
  }

  /** The script's output, less its final newline. Throws if one of its commands fails. */
  async run(script: string, input?: string | Uint8Array): Promise<string> {
    const { status, stdout, stderr } = await this.attempt(`set -e\n${script}`, input);
    if (status !== 0) throw new Error(`In the guest, this exited with ${status}:\n${script}\n${stdout}${stderr}`);
    return stdout.replace(/\n$/, '');
  }

  async write(file: string, content: string | Uint8Array, mode = '644'): Promise<void> {
    const [folder, target] = [path.dirname(file), file].map(quote);
    await this.run(`mkdir -p ${folder}; cat >${target}; chmod ${mode} ${target}`, content);
  }

  /** Copies a file or a folder of this machine into a folder of the guest. */
  async copyIn(source: string, folder: string): Promise<void> {
    const tar = ['-c', '--owner=0', '--group=0', '-C', path.dirname(source), path.basename(source)];
    const { stdout } = await promisify(execFile)('tar', tar, { encoding: 'buffer', maxBuffer: 2 ** 30 });
    await this.run(`mkdir -p ${quote(folder)}; tar -x -C ${quote(folder)}`, stdout);
  }

  /** Shuts the guest down cleanly, and boots it again with the same disk. */
  async reboot(): Promise<void> {
    await this.goesDownAfter(() => this.attempt('systemctl reboot'));
    await this.connect();
  }

  /** Resolves when the guest has shut down for a reboot. `connect` then waits for it to be back. */
  async goesDownAfter<Result>(cause: () => Promise<Result>): Promise<Result> {
    const boots = () => this.console().split('Restarting system').length;
    const before = boots();
    const result = await cause();
    await this.waitUntil('shut down', async () => boots() > before);
    await this.disconnect();
    return result;
  }

  /** What the kernel and systemd printed. */
  console(): string {
    return readFileSync(path.join(this.folder, 'console'), 'utf8');
  }

  async connect(): Promise<void> {
    const master = ['-o', 'ControlMaster=yes', '-o', 'ControlPersist=yes'];
    await this.waitUntil('answer', async () => {
      const ssh = spawn('ssh', this.sshArguments(master, 'true'), { stdio: 'ignore' });
      return (await once(ssh, 'exit'))[0] === 0;
    });
    await this.attempt('systemctl is-system-running --wait');
  }

  async stop(): Promise<void> {
    await this.disconnect();
    if (this.isRunning()) {
      this.qemu.kill('SIGKILL');
      await once(this.qemu, 'exit');
    }
    rmSync(this.folder, { recursive: true, force: true });
  }

  private isRunning(): boolean {
    return this.qemu.exitCode === null && this.qemu.signalCode === null;
  }

  private async disconnect(): Promise<void> {
    await once(spawn('ssh', this.sshArguments(['-O', 'exit']), { stdio: 'ignore' }), 'exit');
  }

  private async waitUntil(what: string, holds: () => Promise<boolean>): Promise<void> {
    const deadline = Date.now() + bootMs;
    while (!(await holds())) {
      if (!this.isRunning()) throw new Error(`QEMU ended before the guest could ${what}.`);
      if (Date.now() > deadline) throw new Error(`The guest did not ${what}. Its console:\n${this.console()}`);
      await delay(500);
    }
  }

  private sshArguments(options: string[], ...command: string[]): string[] {
    const settings = [
      'BatchMode=yes',
      'LogLevel=error',
      'ConnectTimeout=10',
      'StrictHostKeyChecking=no',
      'UserKnownHostsFile=/dev/null',
      'KexAlgorithms=curve25519-sha256',
      `IdentityFile=${this.image}/key`,
      `ControlPath=${this.folder}/ssh`,
      `Port=${this.portFor(22)}`,
    ];
    return ['-F', 'none', ...options, ...settings.flatMap((each) => ['-o', each]), 'root@127.0.0.1', ...command];
  }
}

/** A port on 127.0.0.1 that nothing listens on now. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

function qemuArguments(image: string, folder: string, ports: Map<number, number>, options: GuestOptions): string[] {
  const { forward = [], selinux = false } = options;
  const network = [
    'user,model=virtio-net-pci,restrict=on',
    ...[...ports].map(([inside, outside]) => `hostfwd=tcp:127.0.0.1:${outside}-:${inside}`),
    ...forward.map((port) => `guestfwd=tcp:${hostAddress}:${port}-cmd:socat -lf/dev/null - TCP:127.0.0.1:${port}`),
  ];
  const kernelOptions = [
    'root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet net.ifnames=0',
    // Each of these saves time under emulation, or keeps a starved machine from looking hung.
    'mitigations=off nokaslr norandmaps no_timer_check nosoftlockup cryptomgr.notests init_on_alloc=0',
    'nvme_core.io_timeout=600 systemd.default_timeout_start_sec=300 systemd.condition_needs_update=0',
    // Without the BPF module, systemd doesn't spend half of the boot on loading a program into it.
    `lsm=yama,${selinux ? 'selinux' : 'apparmor'}`,
    // Denials go to the kernel's log, which must drop none of them.
    selinux ? 'enforcing=1 audit=1 sysctl.kernel.printk_ratelimit=0 log_buf_len=4M' : 'audit=0',
  ];
  return [
    ...['-accel', 'tcg', '-cpu', 'qemu64', '-m', '1536', '-nodefaults', '-display', 'none'],
    ...['-serial', `file:${folder}/console`, '-kernel', `${image}/kernel`, '-append', kernelOptions.join(' ')],
    ...['-drive', `file=${image}/disk,format=raw,if=none,id=disk,snapshot=on`],
    ...['-device', 'nvme,drive=disk,serial=guest', '-device', 'virtio-rng-pci', '-nic', network.join(',')],
  ];
}

/** Boots a throw-away copy of the image. The caller stops it. */
export async function startGuest(options: GuestOptions = {}): Promise<Guest> {
  const { system = 'debian-12', expose = [] } = options;
  const builder = fileURLToPath(new URL('./guest/build-image', import.meta.url));
  const image = (
    await promisify(execFile)(builder, [system], { env: { ...process.env, ...developerProxy } })
  ).stdout.trim();
  const folder = mkdtempSync(path.join(tmpdir(), 'trueup-guest-'));
  const ports = new Map<number, number>();
  for (const port of [22, ...expose]) ports.set(port, await freePort());

  // The parent-death signal ends QEMU also when the test process is killed.
  const command = ['--pdeathsig', 'KILL', 'qemu-system-x86_64', ...qemuArguments(image, folder, ports, options)];
  const guest = new Guest(image, folder, ports, spawn('setpriv', command, { stdio: ['ignore', 'ignore', 'inherit'] }));
  try {
    await guest.connect();
  } catch (error) {
    await guest.stop();
    throw error;
  }
  return guest;
}
