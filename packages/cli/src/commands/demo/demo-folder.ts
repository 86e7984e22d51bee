import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { TrueupError } from '@trueup/shared/errors';
import { makeFolders } from '@trueup/shared/make-folders';
import { shellWord, systemReason } from '../../terminal/wording.ts';
import { installedFile } from './installation.ts';

export interface DemoFolder {
  site: string;
  dataDir: string;
  rootOf(host: string): string;
  stateOf(host: string): string;
  logOf(name: string): string;
  /** Says that the demo has ended. */
  release(): void;
}

/** Marks the folder as the demo's own, and holds the id of its process while it runs. */
const markerName = 'demo.pid';

/** Process ids are used again, so the command line must fit too. */
function isRunningDemo(pid: string): boolean {
  if (!/^\d+$/.test(pid) || Number(pid) === process.pid) return false;
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0').includes('demo');
  } catch {
    return false;
  }
}

function clearEarlierRun(folder: string): void {
  if (!existsSync(folder) || readdirSync(folder).length === 0) return;
  const marker = path.join(folder, markerName);
  if (!existsSync(marker)) throw new Error('it holds files that no demo made. Move them away');
  const pid = readFileSync(marker, 'utf8').trim();
  if (isRunningDemo(pid)) throw new Error(`another demo is running in it, as process ${pid}`);
  for (const name of readdirSync(folder)) {
    if (name !== markerName) rmSync(path.join(folder, name), { recursive: true });
  }
}

/** A `trueup` that talks to the demo's server, wherever the real one is installed. */
function wrapperScript(adminFile: string): string {
  const command = [process.execPath, installedFile('bin/trueup')].map(shellWord).join(' ');
  return `#!/bin/sh\nTRUEUP_CONFIG=${shellWord(adminFile)} exec ${command} "$@"\n`;
}

export function prepareFolder(name: string): DemoFolder {
  const inside = (...parts: string[]): string => path.resolve(name, ...parts);
  try {
    clearEarlierRun(inside());
    makeFolders(inside());
    writeFileSync(inside(markerName), `${process.pid}\n`);
    mkdirSync(inside('logs'));
    cpSync(installedFile('examples/demo'), inside('site'), { recursive: true });
    writeFileSync(inside('trueup'), wrapperScript(inside('server', 'admin.json')), { mode: 0o755 });
  } catch (error) {
    throw new TrueupError('demo-folder', `The demo can't use ${inside()}: ${systemReason(error)}.`);
  }
  return {
    site: path.join(name, 'site'),
    dataDir: inside('server'),
    rootOf: (host) => inside('hosts', host),
    stateOf: (host) => inside('agents', host),
    logOf: (source) => inside('logs', `${source}.log`),
    release: () => existsSync(inside(markerName)) && writeFileSync(inside(markerName), ''),
  };
}
