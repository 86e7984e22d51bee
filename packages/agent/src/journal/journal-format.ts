import { crc32 } from 'node:zlib';
import { TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { firstLevel } from '@trueup/shared/level';
import type { Catalog } from '@trueup/shared/protocol/catalog';

// docs/agent.md describes the format. Every format starts with the same header line.

export type Rows = Map<string, Map<string, unknown>>;

/** Without a value, it deletes the key. */
export type Entry = [table: string, key: string, value?: unknown];

/** Turns the rows of one format into those of the next. */
export type Upgrade = (rows: Rows) => void;

/** Format 1 kept notifications by resource id alone. `engine/state/format-1.ts` gives them their namespaces. */
function fromFormat1(rows: Rows): void {
  const table = (name: string): Map<string, unknown> => rows.get(name) ?? new Map();
  const owed = [...table('owed').keys()].map((id) => [id, { restarts: table('restarts').has(id) }] as const);
  rows.set('unscopedOwed', new Map(owed));
  rows.delete('owed');
  rows.delete('restarts');
  rows.set('numbers', table('numbers').set('unscoped', 1));

  const interrupted = [...table('once')].filter(([, state]) => state === 'unknown' || state === 'inherited');
  rows.set('interruptions', new Map(interrupted.map(([name]) => [name, name.slice(0, 32)])));

  // An agent of format 1 stored a newer server's catalog whole, but never fetched the manifests that it names.
  for (const [name, catalog] of table('catalogs'))
    table('catalogs').set(name, { ...(catalog as Catalog), manifests: undefined });

  const policies = (table('catalogs').get('held') as Catalog | undefined)?.policies ?? [];
  rows.set('levels', new Map(policies.map(({ digest }) => [digest, firstLevel])));
}

/** The first item upgrades format 1. A new format adds an item here, and a fixture to test/fixtures/journals. */
const upgrades: Upgrade[] = [fromFormat1];

const entriesPerSnapshotLine = 1000;
const checksumChars = 8;
const newline = 0x0a;

export interface JournalContent {
  rows: Rows;
  /** How many entries were read, superseded ones included. */
  entries: number;
  /** `torn`: a crash cut the last write short, which loses nothing that was promised. `damaged`: a line before it is bad. */
  condition: 'sound' | 'outdated' | 'torn' | 'damaged';
}

const checksumOf = (json: string | Uint8Array): string => crc32(json).toString(16).padStart(checksumChars, '0');

/** A line is read whole or not at all. */
export function encodeLine(value: Entry[] | { format: number }): string {
  const json = JSON.stringify(value);
  return `${checksumOf(json)} ${json}\n`;
}

export function encodeJournal(rows: Rows): string {
  const entries = [...rows].flatMap(([table, values]) => [...values].map(([key, value]): Entry => [table, key, value]));
  let text = encodeLine({ format: upgrades.length + 1 });
  for (let start = 0; start < entries.length; start += entriesPerSnapshotLine) {
    text += encodeLine(entries.slice(start, start + entriesPerSnapshotLine));
  }
  // An empty last line, so that damage to the rows above can't pass for a torn tail.
  return text + encodeLine([]);
}

function decodeLine(line: Buffer): unknown {
  const json = line.subarray(checksumChars + 1);
  if (line.toString('latin1', 0, checksumChars + 1) !== `${checksumOf(json)} `) return undefined;
  try {
    return JSON.parse(json.toString());
  } catch {
    return undefined;
  }
}

/** Undefined stands for a line that can't be read. */
function decodeLines(bytes: Buffer): unknown[] {
  const lines: unknown[] = [];
  for (let start = 0; start < bytes.length; ) {
    const end = bytes.indexOf(newline, start);
    if (end < 0) return [...lines, undefined];
    lines.push(decodeLine(bytes.subarray(start, end)));
    start = end + 1;
  }
  return lines;
}

const isEntry = (entry: unknown): entry is Entry =>
  Array.isArray(entry) && typeof entry[0] === 'string' && typeof entry[1] === 'string';

export function rowsOf(rows: Rows, table: string): Map<string, unknown> {
  const known = rows.get(table);
  if (known) return known;
  const values = new Map<string, unknown>();
  rows.set(table, values);
  return values;
}

function formatIn(header: unknown): number | undefined {
  const format = isJsonObject(header) ? header.format : undefined;
  return typeof format === 'number' && Number.isInteger(format) && format >= 1 ? format : undefined;
}

/** Keeps every line that can be read: lines after a damaged one still say which commands ran and what is owed. */
export function decodeJournal(bytes: Buffer, known: Upgrade[] = upgrades): JournalContent {
  const [header, ...lines] = decodeLines(bytes);
  const format = formatIn(header);
  const newest = known.length + 1;
  if (format !== undefined && format > newest) {
    throw new TrueupError(
      'journal-too-new',
      `The journal has format ${format}, and this agent reads formats up to ${newest}. Install the newer agent again.`,
    );
  }
  const content: JournalContent = { rows: new Map(), entries: 0, condition: format ? 'sound' : 'damaged' };
  for (const line of lines) {
    const readable = Array.isArray(line) && line.every(isEntry);
    if (readable && content.condition === 'torn') content.condition = 'damaged';
    if (!readable && content.condition === 'sound') content.condition = 'torn';
    if (!readable) continue;
    content.entries += line.length;
    for (const [table, key, value] of line) {
      if (value === undefined) content.rows.get(table)?.delete(key);
      else rowsOf(content.rows, table).set(key, value);
    }
  }
  for (const upgrade of known.slice((format ?? newest) - 1)) {
    upgrade(content.rows);
    if (content.condition === 'sound') content.condition = 'outdated';
  }
  return content;
}
