import { createRequire } from 'node:module';
import path from 'node:path';
import { TrueupError } from '@trueup/shared/errors';
import Sqlite from 'better-sqlite3';

/** The library loads its native module with the first database, and then reports a list of paths or a symbol's name. */
export function requireSqliteModule(): void {
  try {
    new Sqlite(':memory:').close();
  } catch (cause) {
    const folder = path.dirname(createRequire(import.meta.url).resolve('better-sqlite3/package.json'));
    throw new TrueupError(
      'sqlite-not-built',
      `SQLite's native module is missing, or was not built for Node ${process.version}. That happens when npm blocks ` +
        `install scripts, and when Node is upgraded. To build it, run "npm run install" in ${folder}`,
      { cause },
    );
  }
}
