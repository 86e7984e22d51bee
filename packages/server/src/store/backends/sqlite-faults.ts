import { accessSync, constants, rmSync, writeFileSync } from 'node:fs';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { freeBytesAt, processLimit } from '../../common/system-limits.ts';
import { type Diagnosis, StoreFault } from '../store-fault.ts';

const diagnoses = {
  full: {
    kind: 'store-full',
    reason: "The store can't be written: its disk is full.",
    advice: "Free some space on the data folder's disk, or enlarge it.",
  },
  tooLarge: {
    kind: 'store-full',
    reason: "The store can't be written: it has reached the server's limit on the size of a file.",
    advice: 'Raise that limit (LimitFSIZE, or ulimit -f).',
  },
  readOnly: {
    kind: 'store-read-only',
    reason: "The store can't be written: its file or its file system is read-only.",
    advice: "Take a backup, then look for disk errors in the kernel's log, and at the file's owner and mode.",
  },
  locked: {
    kind: 'store-stalled',
    reason: "The store can't be written: another program has locked it.",
    advice: 'End the program that has trueup.db open.',
  },
  failing: {
    kind: 'store-failing',
    reason: "The store's disk fails to read or write.",
    advice: "Take a backup, then check the user's disk quota, and look for disk errors in the kernel's log.",
  },
  damaged: {
    kind: 'store-failing',
    reason: 'The store is damaged.',
    advice: 'Restore a backup into a new folder.',
  },
} satisfies Record<string, Diagnosis>;

/** What the file system says against a write, without trying one. */
export function diskFault(file: string): StoreFault | undefined {
  try {
    accessSync(file, constants.W_OK);
  } catch (error) {
    if (/^(EROFS|EACCES|EPERM)$/.test(codeOf(error) ?? '')) return new StoreFault(diagnoses.readOnly, messageOf(error));
  }
  const free = freeBytesAt(file);
  if (free === undefined || free >= limits.storeFreeBytes) return undefined;
  return new StoreFault(diagnoses.full, `${free} bytes are free beside ${file}`);
}

/** After an error, newer kernels refuse ext4's writes but don't mark it read-only. So only a write shows that. */
function refusedWrite(file: string): StoreFault | undefined {
  const probe = `${file}-probe`;
  try {
    writeFileSync(probe, '');
    rmSync(probe);
  } catch (error) {
    if (codeOf(error) === 'EROFS') return new StoreFault(diagnoses.readOnly, messageOf(error));
  }
  return undefined;
}

/** The fault that an error of SQLite stands for, if any. Its code for a failed write doesn't say why, so the system is asked. */
export function sqliteFault(error: unknown, file: string): StoreFault | undefined {
  const code = codeOf(error) ?? '';
  const fault = (diagnosis: Diagnosis): StoreFault =>
    new StoreFault(diagnosis, `${file}: ${messageOf(error)} (${code})`);
  if (code === 'SQLITE_FULL') return fault(diagnoses.full);
  if (code.startsWith('SQLITE_READONLY')) return fault(diagnoses.readOnly);
  if (code.startsWith('SQLITE_BUSY')) return fault(diagnoses.locked);
  if (/^SQLITE_(CORRUPT|NOTADB)/.test(code)) return fault(diagnoses.damaged);
  if (!/^SQLITE_(IOERR|CANTOPEN)/.test(code)) return undefined;
  const isLimited = /_(WRITE|SHMSIZE)$/.test(code) && processLimit('file size') !== undefined;
  return diskFault(file) ?? refusedWrite(file) ?? fault(isLimited ? diagnoses.tooLarge : diagnoses.failing);
}
