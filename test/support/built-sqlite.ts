import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { thisBuild } from './trueup-command.ts';

/** The variables that offer SQLite's installer the module that is already built, since compiling takes minutes. */
export function offerBuiltSqlite(folder: string) {
  const sqlite = path.join(thisBuild.folder, 'node_modules/better-sqlite3');
  const { version } = JSON.parse(readFileSync(`${sqlite}/package.json`, 'utf8'));
  const prebuilt = `${folder}/better-sqlite3-v${version}-node-v${process.versions.modules}-linux-${process.arch}.tar.gz`;
  execFileSync('tar', ['-czf', prebuilt, '-C', sqlite, 'build/Release/better_sqlite3.node']);
  return { npm_config_better_sqlite3_local_prebuilds: folder };
}
