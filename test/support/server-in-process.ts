import { readFileSync } from 'node:fs';
import { createCompiler } from '@trueup/language/compile/create-compiler';
import { type ServerOptions, startServer } from '@trueup/server/server';
import { silentLog } from '@trueup/shared/log';
import { expect, onTestFinished } from 'vitest';
import { operatorOf } from './operator.ts';
import { temporaryFolder } from './temporary-folder.ts';
import { databaseOfTest } from './with-postgres.ts';

/** The real server on a real socket, without the cost of a process. A test fails if it logs an error. */
export async function startServerInProcess(options: Partial<ServerOptions> = {}) {
  const dataDir = options.dataDir ?? temporaryFolder();
  const errors: unknown[] = [];
  const log = { ...silentLog, error: (fields, message) => errors.push({ message, ...fields }) };
  const database = 'database' in options ? options.database : await databaseOfTest(dataDir);
  const settings = { dataDir, database, listen: '127.0.0.1:0', log, startCompiler: createCompiler, ...options };
  let server = await startServer(settings);
  let isRunning = true;
  const stop = async () => {
    if (isRunning) await server.close();
    isRunning = false;
  };
  onTestFinished(async () => {
    await stop();
    expect(errors).toEqual([]);
  });
  return {
    ...operatorOf(JSON.parse(readFileSync(server.adminFile, 'utf8'))),
    dataDir,
    database: settings.database,
    stop,
    async start() {
      server = await startServer({ ...settings, listen: new URL(server.url).host });
      isRunning = true;
    },
  };
}
