// The peak memory of real processes while a large file passes through them, and beside event streams that nobody reads.
import { appendFileSync, createReadStream, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { type AdminConfig, adminApi } from '../test/support/admin-api.ts';
import { postgresProgram, startPostgres } from '../test/support/postgres.ts';
import { queryStore } from '../test/support/query-store.ts';
import { ServerProcess } from './fleet/servers.ts';
import { inTemporaryFolder, timed, trueup } from './programs.ts';
import { ms, type Row, type Settings, thousands } from './row.ts';

function send({ url, ca, token }: AdminConfig, method: string, route: string, file?: string): Promise<IncomingMessage> {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/x-tar' };
  return new Promise((resolve, reject) => {
    // A stream must not take the connection of /summary, which would then wait behind all the handshakes.
    const sent = request(`${url}/api/v1${route}`, { method, ca, headers, agent: false }, resolve).on('error', reject);
    if (file) createReadStream(file).pipe(sent);
    else sent.end();
  });
}

/** In MB, by the process's own account at its exit. */
async function peakOfCommand(folder: string, config: string, words: string[]): Promise<number> {
  const [hook, result] = [path.join(folder, 'peak.cjs'), path.join(folder, 'peak')];
  const save = `fs.writeFileSync(${JSON.stringify(result)}, fs.readFileSync('/proc/self/status'))`;
  writeFileSync(hook, `const fs = require('node:fs'); process.on('exit', () => ${save});`);
  await timed(['env', `TRUEUP_CONFIG=${config}`, process.execPath, '--require', hook, trueup, ...words]);
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(result, 'utf8'))?.[1]) / 1024;
}

/** Each step's peak in MB. A server is started anew for each of its steps. */
export async function measureUpload(folder: string, sizeMb: number, database?: string) {
  const at = (name: string): string => path.join(folder, name);
  mkdirSync(at('site/files'), { recursive: true });
  const resources = '[{ type: file, name: /big, source: big }]';
  writeFileSync(at('site/site.yaml'), `policies: { app: { target: all, resources: ${resources} } }`);
  // Content that packs well is the harder case for whoever unpacks it.
  for (let written = 0; written < sizeMb; written++)
    appendFileSync(at('site/files/big'), Buffer.alloc(2 ** 20, `megabyte ${written}\n`));
  const run = (...words: string[]) => peakOfCommand(folder, at('data/admin.json'), words);
  const peaks: Record<string, number> = {};
  const onServer = async (step: string, work: (config: AdminConfig) => Promise<unknown>): Promise<void> => {
    const server = new ServerProcess(at('data'), database, []);
    await server.start();
    await work(server.config).finally(() => server.stop());
    peaks[step] = server.peakMb;
  };

  await onServer('server, apply', async () => {
    peaks['trueup apply'] = await run('apply', at('site'), '--yes');
  });
  await onServer('server, backup', () => run('backup', at('backup')));
  peaks['trueup restore'] = await run('restore', at('backup'), '--data-dir', at('restored'));
  peaks['trueup local'] = await run('local', at('site'), '--root', at('root'));
  appendFileSync(at('site/files/big'), 'another file');
  await timed(['tar', '-I', 'gzip -1', '-cf', at('site.tgz'), '-C', at('site'), '.']);
  await onServer('server, gzipped apply', async (config) => {
    const answer = await text(await send(config, 'POST', '/namespaces/default/revisions', at('site.tgz')));
    if (JSON.parse(answer).revision !== 2) throw new Error(`The apply answered ${answer}`);
  });
  return peaks;
}

async function uploadRows(store: string, sizes: number[], newDatabase: () => Promise<string | undefined>) {
  const results: Record<string, number>[] = [];
  for (const size of sizes)
    results.push(await inTemporaryFolder(async (folder) => measureUpload(folder, size, await newDatabase())));
  return Object.keys(results[0] ?? {}).map((step) => ({
    name: `${step} (${store}), a file of ${sizes.join(' / ')} MB`,
    figure: `${results.map((peaks) => thousands(peaks[step] ?? 0)).join(' / ')} MB`,
  }));
}

async function unreadStreams(dataDir: string, count: number): Promise<Row> {
  const server = new ServerProcess(dataDir, undefined, []);
  await server.start();
  try {
    const record = JSON.stringify({ message: 'x'.repeat(2000), data: {} });
    const numbers = 'with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)';
    const insert = `insert into events (at, type, record) select ${Date.now()}, 'drift.found', '${record}' from n`;
    await queryStore({ dataDir }, `${numbers} ${insert}`);
    const api = adminApi(server.config);
    await api.call('GET /summary');
    const opening = Promise.all(Array.from({ length: count }, () => send(server.config, 'GET', '/events?after=0')));
    let slowest = 0;
    for (let round = 0; round < 50; round++) {
      const started = performance.now();
      await api.call('GET /summary');
      slowest = Math.max(slowest, performance.now() - started);
      await setTimeout(200);
    }
    for (const stream of await opening) stream.destroy();
    return {
      name: `${count} unread event streams, 3,000 events of 2 kB`,
      figure: `${thousands(server.peakMb)} MB; /summary in ${ms(slowest)} at worst`,
    };
  } finally {
    await server.stop();
  }
}

export async function benchmarkStreams({ quick }: Settings): Promise<Row[]> {
  const sizes = quick ? [2] : [20, 200];
  const rows = [
    await inTemporaryFolder((folder) => unreadStreams(folder, quick ? 10 : 200)),
    ...(await uploadRows('SQLite', sizes, async () => undefined)),
  ];
  if (quick || !existsSync(postgresProgram)) return rows;
  const postgres = await startPostgres();
  const onPostgres = await uploadRows('PostgreSQL', sizes, postgres.createDatabase).finally(postgres.remove);
  return [...rows, ...onPostgres.filter(({ name }) => name.startsWith('server'))];
}
