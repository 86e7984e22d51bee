import { posix } from 'node:path';
import { decodeField } from '../../host/mount-table.ts';

export interface FstabEntry {
  device: string;
  target: string;
  fstype: string;
  options: string;
}

// The file is handled as bytes, one to a character, so that lines which are not UTF-8 come back as they were.

function encodeField(text: string): string {
  const escaped = text.replace(/^#|[\t-\r \\]/g, (one) => `\\${one.charCodeAt(0).toString(8).padStart(3, '0')}`);
  return Buffer.from(escaped).toString('latin1');
}

const fieldsOf = (line: string): string[] => (/^[ \t]*#/.test(line) ? [] : (line.match(/[^ \t\r]+/g) ?? []));

const normalise = (target: string): string => posix.normalize(target).replace(/(?<=.)\/$/, '');

function parseLine(line: string): FstabEntry | undefined {
  const [device, target, fstype = 'auto', options = 'defaults'] = fieldsOf(line).map(decodeField);
  if (device === undefined || !target?.startsWith('/')) return undefined;
  return { device, target: normalise(target), fstype, options };
}

export const fstabEntries = (content: Buffer): FstabEntry[] =>
  content
    .toString('latin1')
    .split('\n')
    .flatMap((line) => parseLine(line) ?? []);

/** By mount point. Of several entries for one, the last ends up on top. */
export function parseFstab(content: Buffer): Map<string, FstabEntry> {
  return new Map(fstabEntries(content).map((entry) => [entry.target, entry]));
}

function formatLine({ device, target, fstype, options }: FstabEntry, old = ''): string {
  const [dump = '0', pass = '0'] = fieldsOf(old).slice(4);
  return [...[device, target, fstype, options].map(encodeField), dump, pass].join(' ');
}

const ancestorsOf = (target: string): string[] =>
  target === '/' ? [] : [posix.dirname(target), ...ancestorsOf(posix.dirname(target))];

/**
 * Gives each of these mount points its entry, or none. Every other line stays byte for byte. A new entry goes
 * before any that lies below it, because `mount -a` goes by the order of the file.
 */
export function editFstab(content: Buffer, changes: ReadonlyMap<string, FstabEntry | undefined>): Buffer {
  const lines = content.length === 0 ? [] : content.toString('latin1').replace(/\n$/, '').split('\n');
  const listed = parseFstab(content);
  const done = new Set<string>();
  const edited: string[] = [];
  const addNew = (target: string): void => {
    for (const each of [target, ...ancestorsOf(target)].reverse()) {
      const entry = changes.get(each);
      if (entry && !listed.has(each) && !done.has(each)) edited.push(formatLine(entry));
      if (!listed.has(each)) done.add(each);
    }
  };
  for (const line of lines) {
    const target = parseLine(line)?.target;
    if (target !== undefined) addNew(target);
    if (target === undefined || !changes.has(target)) {
      edited.push(line);
      continue;
    }
    const entry = changes.get(target);
    if (entry && !done.has(target)) edited.push(formatLine(entry, line));
    done.add(target);
  }
  for (const target of changes.keys()) addNew(target);
  return Buffer.from(edited.map((line) => `${line}\n`).join(''), 'latin1');
}
