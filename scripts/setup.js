// Installs dependencies when the lock file or Node has changed. Plain JavaScript: nothing is installed yet.
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';

const stamp = 'node_modules/.installed-from';
const wanted = createHash('sha256').update(readFileSync('package-lock.json')).update(process.version).digest('hex');

function npm(...args) {
  execFileSync('npm', [...args, '--loglevel=error'], { stdio: ['ignore', 2, 2], env: { ...process.env, JOBS: 'max' } });
}

/** In a process of its own, since a module that was built for another Node may crash the one that loads it. */
function sqliteLoads() {
  return spawnSync(process.execPath, ['-e', "new (require('better-sqlite3'))(':memory:')"]).status === 0;
}

if (!existsSync(stamp) || readFileSync(stamp, 'utf8') !== wanted) {
  console.error('Installing dependencies…');
  npm('install', '--no-save', '--no-audit', '--no-fund', '--include=dev');
  writeFileSync(stamp, wanted);
}

// npm keeps a native module that is already there, whichever Node it was built for.
if (!sqliteLoads()) {
  console.error(`Building SQLite for Node ${process.version}…`);
  npm('run', 'install', '--prefix', 'node_modules/better-sqlite3');
}
