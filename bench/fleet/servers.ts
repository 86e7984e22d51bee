import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import type { AdminConfig } from '../../test/support/admin-api.ts';
import { trueup } from '../programs.ts';
import { memoryMb } from './usage.ts';

/** A real `trueup server` with its default settings. It keeps its port when it is started again. */
export class ServerProcess {
  /** What it logged as an error. */
  readonly errors: string[] = [];
  #child: ChildProcess | undefined;
  #exited: Promise<unknown> = Promise.resolve();
  #listen = '127.0.0.1:0';
  #earlierPeakMb = 0;

  constructor(
    readonly dataDir: string,
    private readonly database: string | undefined,
    private readonly nodeFlags: string[],
  ) {}

  get pid(): number {
    return this.#child?.pid ?? 0;
  }

  get config(): AdminConfig {
    return JSON.parse(readFileSync(path.join(this.dataDir, 'admin.json'), 'utf8'));
  }

  get peakMb(): number {
    return Math.max(this.#earlierPeakMb, memoryMb(this.pid, 'VmHWM') || 0);
  }

  shareKeyOf({ dataDir }: ServerProcess): void {
    mkdirSync(this.dataDir, { mode: 0o700 });
    copyFileSync(path.join(dataDir, 'master.key'), path.join(this.dataDir, 'master.key'));
  }

  async start(): Promise<void> {
    const store = ['--data-dir', this.dataDir, ...(this.database ? ['--database', this.database] : [])];
    const words = [...this.nodeFlags, trueup, 'server', ...store, '--listen', this.#listen];
    const child = spawn(process.execPath, words, { stdio: ['ignore', 'pipe', 'inherit'] });
    this.#child = child;
    const end = (): boolean => child.kill('SIGKILL');
    const quit = (): never => process.exit(1);
    process.once('exit', end).once('SIGTERM', quit);
    this.#exited = once(child, 'exit').finally(() => process.off('exit', end).off('SIGTERM', quit));
    await new Promise<void>((resolve, reject) => {
      void this.#exited.then(() => reject(new Error('The server did not start. Run "npm run build" first.')));
      createInterface(child.stdout).on('line', (line) => {
        if (line.includes('"adminFile"')) resolve();
        if (line.includes('"level":"error"')) this.errors.push(line);
      });
    });
    this.#listen = new URL(this.config.url).host;
  }

  async stop(): Promise<void> {
    this.#earlierPeakMb = this.peakMb;
    this.#child?.kill('SIGTERM');
    await this.#exited;
  }
}
