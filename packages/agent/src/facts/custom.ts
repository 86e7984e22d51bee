import { readdir, readFile, stat } from 'node:fs/promises';
import path from 'node:path';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { compareText, isJsonObject, type JsonObject, nestsBeyond } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { othersCanChange } from '../host/files/trust.ts';
import type { RunCommand } from '../host/process/command.ts';
import { describeFailure, succeeded } from '../host/process/command.ts';

export interface CustomFacts {
  /** Each file's facts, in name order. */
  byFile: Map<string, JsonObject>;
  errors: string[];
}

/** Backup and temporary files of editors and package managers. */
const leftovers = /^[.#]|~$|\.(bak|swp|tmp|orig|dpkg-\w+|rpm(new|save))$/;
/** Custom facts get half of the limit, and the built-in facts the rest. */
const totalBytes = limits.factsBytes / 2;
const deepest = 16;

export const customFactsFolder = (root: string): string => path.join(root, 'etc/trueup/facts.d');

function parsePairs(text: string): JsonObject {
  const pairs = text.split('\n').flatMap((raw, index) => {
    const line = raw.trim();
    if (line === '' || line.startsWith('#')) return [];
    const equals = line.indexOf('=');
    if (equals < 1) throw new Error(`Line ${index + 1} is not key=value.`);
    const value = line.slice(equals + 1).trim();
    return [[line.slice(0, equals).trim(), value.replace(/^(["'])(.*)\1$/, '$2')]];
  });
  return Object.fromEntries(pairs);
}

export function parseCustomFacts(name: string, content: string): JsonObject {
  const text = content.replace(/^\uFEFF/, '');
  if (!name.endsWith('.json') && !text.trimStart().startsWith('{')) return parsePairs(text);
  const value: unknown = JSON.parse(text);
  if (!isJsonObject(value)) throw new Error('It must hold a JSON object.');
  if (nestsBeyond(value, deepest)) throw new Error(`It nests more than ${deepest} levels deep.`);
  return value;
}

async function contentOf(file: string, run: RunCommand): Promise<string | undefined> {
  const stats = await stat(file);
  if (!stats.isFile()) return undefined;
  const tooLong = `It gives more than ${limits.customFactBytes} bytes.`;
  if ((stats.mode & 0o111) === 0 || /\.(json|txt)$/.test(file)) {
    if (stats.size > limits.customFactBytes) throw new Error(tooLong);
    return readFile(file, 'utf8');
  }
  if (othersCanChange(stats) || othersCanChange(await stat(path.dirname(file)))) {
    throw new Error('It was not run, because other users can change it or its folder.');
  }
  // Templates read facts at every level, so an inherited proxy must not change what a script finds.
  const result = await run({
    argv: [file],
    timeoutMs: limits.customFactMs,
    outputBytes: limits.customFactBytes,
    keptProxyOnly: true,
  });
  if (!succeeded(result)) throw new Error(describeFailure('It', { ...result, stdout: '' }));
  if (result.truncated) throw new Error(tooLong);
  return result.stdout;
}

async function namesIn(folder: string): Promise<string[]> {
  const names = await readdir(folder).catch((error: unknown) => {
    if (codeOf(error) === 'ENOENT') return [];
    throw error;
  });
  const wanted = names.filter((name) => !leftovers.test(name)).sort(compareText);
  if (wanted.length > limits.customFactFiles) throw new Error(`${folder} has over ${limits.customFactFiles} files.`);
  return wanted;
}

/** A file that can't be read keeps its `earlier` facts: a fact that vanished could take a policy off the host. */
export async function readCustomFacts(root: string, run: RunCommand, earlier?: CustomFacts): Promise<CustomFacts> {
  const folder = customFactsFolder(root);
  const names = await namesIn(folder);
  const contents = await Promise.allSettled(names.map((name) => contentOf(path.join(folder, name), run)));
  const custom: CustomFacts = { byFile: new Map(), errors: [] };
  let room = totalBytes;
  const add = (name: string, facts: JsonObject | undefined): boolean => {
    const bytes = facts ? Buffer.byteLength(JSON.stringify(facts)) : 0;
    if (bytes > room) return false;
    room -= bytes;
    if (facts) custom.byFile.set(name, facts);
    return true;
  };
  for (const [index, content] of contents.entries()) {
    const name = names[index] ?? '';
    try {
      if (content.status === 'rejected') throw content.reason;
      const facts = content.value === undefined ? undefined : parseCustomFacts(name, content.value);
      if (!add(name, facts)) throw new Error(`With it, custom facts would pass ${totalBytes} bytes.`);
    } catch (error) {
      custom.errors.push(`${path.join(folder, name)}: ${messageOf(error)}`);
      add(name, earlier?.byFile.get(name));
    }
  }
  return custom;
}

/** Of two files that set one key, the later name wins. */
export function mergeCustomFacts({ byFile }: CustomFacts): JsonObject {
  return Object.fromEntries([...byFile.values()].flatMap((facts) => Object.entries(facts)));
}
