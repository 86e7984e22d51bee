import { spawn } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { shellWord } from '@trueup/cli/terminal/wording';
import { expect, onTestFinished } from 'vitest';

/** A built copy of Trueup, with the paths of its two programs: this checkout, or a release. */
export interface Build {
  folder: string;
  trueup: string;
  agent: string;
}

export function buildIn(folder: string): Build {
  return { folder, trueup: path.join(folder, 'bin/trueup'), agent: path.join(folder, 'bin/trueup-agent') };
}

export const thisBuild = buildIn(path.resolve(import.meta.dirname, '../..'));
export const trueupPath = thisBuild.trueup;

export interface Surroundings {
  cwd?: string;
  env?: Record<string, string>;
}

/** A program that is killed when the test ends. It sees none of the user's settings, and no terminal. */
export function startProgram([program, ...args]: string[], { cwd, env }: Surroundings = {}) {
  const child = spawn(program, args, {
    cwd,
    env: { PATH: process.env.PATH, HOME: '/nonexistent', TERM: 'xterm', SHELL: '/bin/sh', ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  child.stdin.on('error', () => {});
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const ended = new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    child.on('close', (code) => resolve({ code, ...output }));
  });
  const shows = (text: string) => expect.poll(() => output.stdout + output.stderr).toContain(text);
  return { child, output, ended, shows };
}

export function runProgram(words: string[], surroundings: Surroundings & { input?: string } = {}) {
  const { child, ended } = startProgram(words, surroundings);
  child.stdin.end(surroundings.input);
  return ended;
}

/** bin/trueup, in every way that a test wants to run it. */
export function trueupIn(surroundings: Surroundings = {}, { trueup }: Build = thisBuild) {
  const run = (...args: string[]) => runProgram([trueup, ...args], surroundings);
  /** The stdout of a command that must succeed. */
  const text = async (...args: string[]) => {
    const { code, stdout, stderr } = await run(...args);
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  };
  return {
    run,
    text,
    json: async (...args: string[]) => JSON.parse(await text(...args, '--json')),
    start: (...args: string[]) => startProgram([trueup, ...args], surroundings),
    /** Needs `script`. All that the terminal shows is on `stdout`. */
    inTerminal: (...args: string[]) =>
      startProgram(['script', '-qefc', [trueup, ...args].map(shellWord).join(' '), '/dev/null'], surroundings),
  };
}

export function writeFiles(folder: string, files: Record<string, string | Uint8Array>): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), content);
  }
}
