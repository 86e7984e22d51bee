import { afterAll, beforeAll, describe } from 'vitest';
import { postgresProgram, startPostgres } from './postgres.ts';
import { describeWith } from './requirements.ts';

type Postgres = Awaited<ReturnType<typeof startPostgres>>;

let running: Postgres | undefined;
const databases = new Map<string, Promise<string>>();

/** A suite whose tests share one PostgreSQL. The servers that they start in this process store in it. */
export function describeWithPostgres(name: string, suite: (postgres: () => Postgres) => void | Promise<void>): void {
  describeWith([postgresProgram], name, () => {
    beforeAll(async () => {
      running = await startPostgres();
    });
    afterAll(async () => {
      await running?.remove();
      running = undefined;
    });
    return suite(() => running as Postgres);
  });
}

export function describeOnBothDatabases(name: string, suite: () => void): void {
  describe(`${name} on SQLite`, suite);
  describeWithPostgres(`${name} on PostgreSQL`, () => suite());
}

/** The database that goes with a data folder. Outside such a suite there is none, which means SQLite. */
export async function databaseOfTest(dataDir: string): Promise<string | undefined> {
  if (running && !databases.has(dataDir)) databases.set(dataDir, running.createDatabase());
  return databases.get(dataDir);
}
