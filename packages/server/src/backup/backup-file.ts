import { pipeline, Readable } from 'node:stream';
import { createGunzip, createGzip } from 'node:zlib';
import { backupEnd } from '@trueup/shared/api/http';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { DumpedRow, TableRows } from '../store/backends/backend.ts';

// A backup is gzip over lines of JSON: a header, rows by table, and an end mark. It is the same for both databases.

export interface BackupHeader {
  /** Of the store. */
  format: number;
  createdAt: string;
  /** In base64. */
  masterKey: string;
}

const kind = 'trueup-backup';

function mapValues<From, To>(row: Record<string, From>, map: (value: From) => To): Record<string, To> {
  return Object.fromEntries(Object.entries(row).map(([column, value]) => [column, map(value)]));
}

type WrittenValue = Exclude<DumpedRow[string], Uint8Array> | { base64: string };

const written = (value: DumpedRow[string]): WrittenValue =>
  value instanceof Uint8Array ? { base64: Buffer.from(value).toString('base64') } : value;
const read = (value: WrittenValue): DumpedRow[string] =>
  typeof value === 'object' && value !== null ? Buffer.from(value.base64, 'base64') : value;

async function* linesFor(header: BackupHeader, dump: AsyncIterable<TableRows>): AsyncGenerator<string> {
  yield `${JSON.stringify({ kind, ...header })}\n`;
  for await (const { table, rows } of dump) {
    let texts: string[] = [];
    let chars = 0;
    for (const [index, row] of rows.entries()) {
      const text = JSON.stringify(mapValues(row, written));
      texts.push(text);
      chars += text.length;
      if (chars < limits.backupLineChars && index < rows.length - 1) continue;
      yield `{"table":${JSON.stringify(table)},"rows":[${texts.join()}]}\n`;
      [texts, chars] = [[], 0];
    }
  }
  yield backupEnd;
}

/** A failure of the dump destroys the stream, so that what was sent so far never passes for a whole backup. */
export function writeBackup(header: BackupHeader, dump: AsyncIterable<TableRows>): Readable {
  return pipeline(Readable.from(linesFor(header, dump), { objectMode: false }), createGzip({ level: 1 }), () => {});
}

const damaged = (name: string, cause: string): TrueupError =>
  new TrueupError('backup-damaged', `${name} is not a whole backup: ${cause}. Nothing was restored.`);

async function* linesIn(name: string, bytes: Readable): AsyncGenerator<string, undefined> {
  let unfinished = '';
  try {
    for await (const chunk of pipeline(bytes, createGunzip(), () => {}).setEncoding('utf8')) {
      const lines = (chunk as string).split('\n');
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? '';
      yield* lines;
    }
  } catch (error) {
    if (codeOf(error) === 'Z_BUF_ERROR') throw damaged(name, 'it is cut short');
    if (codeOf(error)?.startsWith('Z_')) throw damaged(name, 'it is damaged, or another kind of file');
    throw new TrueupError('backup-unreadable', `${name} can't be read (${codeOf(error) ?? messageOf(error)}).`);
  }
}

function parseOrNothing(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

async function* rowsIn(name: string, lines: AsyncIterable<string>): AsyncGenerator<TableRows> {
  let ended = false;
  for await (const line of lines) {
    ended = `${line}\n` === backupEnd;
    if (ended) continue;
    const { table, rows } = (parseOrNothing(line) ?? {}) as { table?: string; rows?: Record<string, WrittenValue>[] };
    if (typeof table !== 'string' || !Array.isArray(rows)) throw damaged(name, 'it is damaged');
    yield { table, rows: rows.map((row) => mapValues(row, read)) };
  }
  if (!ended) throw damaged(name, 'it is cut short');
}

/** Only reading the rows to their end shows that the file is whole. */
export async function readBackup(
  name: string,
  bytes: Readable,
): Promise<{ header: BackupHeader; rows: AsyncGenerator<TableRows> }> {
  const lines = linesIn(name, bytes);
  const header = parseOrNothing((await lines.next()).value ?? '');
  if (!isJsonObject(header) || header.kind !== kind) throw damaged(name, 'it is another kind of file');
  return { header: header as unknown as BackupHeader, rows: rowsIn(name, lines) };
}
