// Writes the fixture of this release's store format. That of a format which has been released is never written again.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { createCompiler } from '@trueup/language/compile/create-compiler';
import { startServer } from '@trueup/server/server';
import { storeFormat } from '@trueup/server/store/migrations/migrations';
import { silentLog } from '@trueup/shared/log';
import Sqlite from 'better-sqlite3';
import { startAgentInProcess } from './agent-in-process.ts';
import { operatorOf } from './operator.ts';
import { file, folder } from './sites.ts';

const questions = [
  '/hosts',
  '/operations',
  '/blocked',
  '/webhooks',
  '/namespaces/default/revisions',
  '/namespaces/default/revisions/2/diff',
  '/namespaces/default/rollout',
  '/event-log?type=rollout',
  '/runs',
  '/namespaces/default/tasks',
];

function site(motd: string) {
  const resources = [
    file('/etc/motd', motd),
    file('/etc/key', "{{ secret('key') }}"),
    { type: 'file', name: '/opt/tool', source: 'tool' },
    { type: 'exec', name: 'once', command: 'echo made', remember: 'made' },
  ];
  const held = { target: 'all', waits_for: { policy: 'app', hosts: 'db-*' }, resources: [file('/etc/held', '')] };
  const policies = { app: { target: 'all', resources }, ...(motd === 'two' && { held }) };
  const text = JSON.stringify({ policies, tasks: { mark: { drain: true, steps: [file('/etc/mark', motd)] } } });
  return folder({ 'site.json': text, 'files/tool': new Uint8Array([0, 255, 1]) });
}

function sqlDump(database: Sqlite.Database): string {
  const objects = database.prepare('select type, name, sql from sqlite_schema where sql is not null').all();
  const lines = objects.flatMap(({ type, name, sql }) => {
    if (name.startsWith('sqlite_')) return [];
    if (type !== 'table') return [sql];
    const columns = database.pragma(`table_info(${name})`).map((column) => `quote("${column.name}")`);
    const rows = database
      .prepare(`select ${columns.join(` || ',' || `)} from ${name}`)
      .pluck()
      .all();
    return [sql, ...rows.map((values) => `insert into ${name} values (${values})`)];
  });
  return `${lines.join(';\n')};\n`;
}

const scratch = mkdtempSync(path.join(tmpdir(), 'trueup-'));
const dataDir = path.join(scratch, 'data');
const server = await startServer({ dataDir, listen: '127.0.0.1:0', log: silentLog, startCompiler: createCompiler });
const operator = operatorOf(JSON.parse(readFileSync(server.adminFile, 'utf8')));
const until = async (state: string) => {
  while ((await operator.states())['web-1'] !== state) await setTimeout(50);
};
const agent = await startAgentInProcess(scratch, 'web-1', await operator.joinToken({ labels: { role: 'web' } }));
await until('converged');
await operator.api.call('PUT /namespaces/default/secrets/key', { value: 'of-the-fixture' });
await operator.apply(site('one'));
await operator.apply(site('two'));
for (const work of [{ command: 'echo once' }, { task: 'mark' }]) {
  const { id } = await operator.api.call('POST /namespaces/default/runs', { target: 'all', ...work });
  while ((await operator.api.call(`GET /runs/${id}`)).state === 'running') await setTimeout(50);
  questions.push(`/runs/${id}`);
}
await agent.stop();
await until('blocked offline');
await operator.api.call('POST /webhooks', { name: 'drift', url: 'http://127.0.0.1:9/', topics: ['drift'] });
const answers = {};
for (const question of questions) answers[question] = await operator.api.call(`GET ${question}`);
const backup = await operator.api.send('POST /backups');
await server.close();

const database = new Sqlite(path.join(dataDir, 'trueup.db'));
const target = path.resolve(import.meta.dirname, `../fixtures/stores/format-${storeFormat}`);
mkdirSync(target, { recursive: true });
writeFileSync(path.join(target, 'store.sql.gz'), gzipSync(sqlDump(database)));
writeFileSync(path.join(target, 'backup.gz'), backup.bytes);
const masterKey = readFileSync(path.join(dataDir, 'master.key'), 'utf8');
writeFileSync(path.join(target, 'expected.json'), `${JSON.stringify({ masterKey, answers })}\n`);
database.close();
rmSync(scratch, { recursive: true });
