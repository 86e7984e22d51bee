import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { clientConfig } from '@trueup/server/store/backends/postgres-connect';
import pg from 'pg';

const home = '/usr/lib/postgresql';
const [newest = 'any'] = existsSync(home) ? readdirSync(home).sort((a, b) => Number(b) - Number(a)) : [];

/** Debian's, which is not on the PATH. */
export const postgresProgram = path.join(home, newest, 'bin/postgres');

/** PostgreSQL refuses to run as root. */
export function account(): { uid?: number; gid?: number } {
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

interface PostgresOptions {
  flush?: boolean;
  /** Bytes beyond which none of its files can grow. It needs `prlimit`. */
  fileSize?: number;
  /** It is then a streaming standby of the PostgreSQL in that folder. */
  standbyOf?: { folder: string };
}

/** A PostgreSQL of its own, in a temporary folder and on a unix socket. Any user but `trueup` needs a password. */
export async function startPostgres({ flush = false, fileSize, standbyOf }: PostgresOptions = {}) {
  const folder = mkdtempSync(path.join(tmpdir(), 'trueup-pg-'));
  const data = path.join(folder, 'data');
  const options = { ...account(), cwd: folder };
  if (options.uid !== undefined) chownSync(folder, options.uid, options.gid ?? 0);
  const run = (program: string, flags: string[]) =>
    promisify(execFile)(
      path.join(path.dirname(postgresProgram), program),
      ['-D', data, '-U', 'trueup', '--no-sync', ...flags],
      options,
    );
  if (standbyOf) await run('pg_basebackup', ['-h', standbyOf.folder, '--write-recovery-conf', '--checkpoint=fast']);
  else await run('initdb', ['-E', 'UTF8', '--no-locale', '--no-instructions']);
  const access = [
    'local all,replication trueup trust',
    'local all all scram-sha-256',
    'hostssl all trueup 127.0.0.1/32 trust',
  ];
  writeFileSync(path.join(data, 'pg_hba.conf'), `${access.join('\n')}\n`);

  let port: number | undefined;
  const addressOf = (name: string, user = 'trueup'): string =>
    `postgres://${user}@/${name}?host=${folder}${port ? `&port=${port}` : ''}`;
  const query = (text: string) => queryOnce(addressOf('postgres'), text);
  let databases = 0;
  let pid: number | undefined;
  let stop = async (_how?: 'fast' | 'crash'): Promise<void> => {};

  /** With `tls`, it also listens on that port of 127.0.0.1, and lets nobody in there without TLS. */
  async function start(tls?: { port: number; cert: string; key: string }): Promise<void> {
    port = tls?.port;
    const listen = tls
      ? ['-h', '127.0.0.1', '-p', `${port}`, '-l', `--ssl_cert_file=${tls.cert}`, `--ssl_key_file=${tls.key}`]
      : ['-h', ''];
    const flags = ['-D', data, '-k', folder, ...listen, ...(flush ? [] : ['-F'])];
    const program = fileSize ? 'prlimit' : postgresProgram;
    const words = fileSize ? [`--fsize=${fileSize}`, postgresProgram, ...flags] : flags;
    const child = spawn(program, words, { ...options, stdio: ['ignore', 'ignore', 'pipe'] });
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
    folder,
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
