import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { freePort, type Guest, type GuestOptions, hostAddress, startGuest } from '../support/guest.ts';
import { type Operator, operatorOf } from '../support/operator.ts';
import { trueupPath } from '../support/trueup-command.ts';

export const slowly = { timeout: 600_000, interval: 1000 };

/** A guest, and a server on this machine that the guest's agent can join. */
export class ServedGuest {
  /** For the test's own files. The server's data folder is `data` in it, and a login for `trueup` is `admin.json`. */
  folder: string;
  guest: Guest;
  operator: Operator;
  #port: number;
  #server: ChildProcess;

  async start(options: GuestOptions = {}) {
    this.folder = mkdtempSync(path.join(tmpdir(), 'trueup-'));
    this.#port = await freePort();
    this.guest = await startGuest({ ...options, forward: [this.#port] });
    await this.startServer();
    return this;
  }

  async startServer() {
    const [folder, port] = [this.folder, this.#port];
    const where = ['--listen', `127.0.0.1:${port}`, '--url', `https://${hostAddress}:${port}`];
    const server = spawn(trueupPath, ['server', '--data-dir', `${folder}/data`, ...where], {
      stdio: ['ignore', 'pipe', 2],
    });
    this.#server = server;
    await once(server.stdout?.resume() ?? server, 'data');
    const config = {
      ...JSON.parse(readFileSync(`${folder}/data/admin.json`, 'utf8')),
      url: `https://127.0.0.1:${port}`,
    };
    writeFileSync(`${folder}/admin.json`, JSON.stringify(config));
    this.operator = operatorOf(config);
  }

  async killServer() {
    this.#server.kill('SIGKILL');
    await once(this.#server, 'exit');
  }

  async stop() {
    this.#server?.kill('SIGKILL');
    await this.guest?.stop();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
