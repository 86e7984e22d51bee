import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { clientConfig } from '@trueup/server/store/backends/postgres-driver';
import pg from 'pg';

const home = '/usr/lib/postgresql';
const [newest = 'any'] = existsSync(home) ? readdirSync(home).sort((a, b) => Number(b) - Number(a)) : [];

/** Debian's, which is not on the PATH. */
export const postgresProgram = path.join(home, newest, 'bin/postgres');

/** PostgreSQL refuses to run as root. */
function account(): { uid?: number; gid?: number } {
  if (process.getuid?.() !== 0) return {};
  const id = (flag: string): number => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

export async function queryOnce(address: string, text: string): Promise<pg.QueryResultRow[]> {
  const client = new pg.Client(clientConfig(address)).on('error', () => {});
  try {
    await client.connect();
    return (await client.query(text)).rows;
  } finally {
    await client.end();
  }
}

/** A PostgreSQL of its own, in a temporary folder and on a unix socket. Any user but `trueup` needs a password. */
export async function startPostgres({ flush = false } = {}) {
  const folder = mkdtempSync(path.join(tmpdir(), 'trueup-pg-'));
  const data = path.join(folder, 'data');
  const options = { ...account(), cwd: folder };
  if (options.uid !== undefined) chownSync(folder, options.uid, options.gid ?? 0);
  const initdb = ['-D', data, '-U', 'trueup', '-E', 'UTF8', '--no-locale', '--no-sync', '--no-instructions'];
  await promisify(execFile)(path.join(path.dirname(postgresProgram), 'initdb'), initdb, options);
  writeFileSync(path.join(data, 'pg_hba.conf'), 'local all trueup trust\nlocal all all scram-sha-256\n');

  const addressOf = (name: string, user = 'trueup'): string => `postgres://${user}@/${name}?host=${folder}`;
  const query = (text: string) => queryOnce(addressOf('postgres'), text);
  let databases = 0;
  let pid: number | undefined;
  let stop = async (_how?: 'fast' | 'crash'): Promise<void> => {};

  async function start(): Promise<void> {
    const flags = ['-D', data, '-k', folder, '-h', '', ...(flush ? [] : ['-F'])];
    const child = spawn(postgresProgram, flags, { ...options, stdio: ['ignore', 'ignore', 'pipe'] });
    pid = child.pid;
    let log = '';
    child.stderr.on('data', (text) => (log = `${log}${text}`.slice(-4000)));
    const exited = once(child, 'exit');
    stop = async (how = 'fast') => {
      child.kill(how === 'fast' ? 'SIGINT' : 'SIGQUIT');
      await exited;
    };
    while (!(await query('select 1').catch(() => undefined))) {
      if (child.exitCode !== null) throw new Error(`PostgreSQL did not start: ${log}`);
      await setTimeout(50);
    }
  }
  await start();

  return {
    addressOf,
    query,
    start,
    pid: () => pid,
    stop: (how?: 'fast' | 'crash') => stop(how),
    /** Resolves with the address of a new, empty database. */
    async createDatabase(settings = ''): Promise<string> {
      const name = `test_${++databases}`;
      await query(`create database ${name} ${settings}`);
      return addressOf(name);
    },
    async remove(): Promise<void> {
      await stop('crash');
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
