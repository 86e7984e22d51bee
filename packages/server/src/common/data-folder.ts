import { randomBytes } from 'node:crypto';
import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  fsyncSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import path from 'node:path';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { makeFolders } from '@trueup/shared/make-folders';

export interface AdminConfig {
  url: string;
  token: string;
  ca: string;
}

function writePrivately(file: string, text: string): void {
  try {
    writeFileSync(`${file}.new`, text, { mode: 0o600, flush: true });
  } catch (error) {
    throw new TrueupError(
      'data-dir-unwritable',
      `${file} can't be written (${codeOf(error)}). Check that its disk has room, and is not read-only.`,
    );
  }
  renameDurably(`${file}.new`, file);
}

function renameDurably(from: string, file: string): void {
  renameSync(from, file);
  flushFolderOf(file);
}

function flushFolderOf(file: string): void {
  const folder = openSync(path.dirname(file), 'r');
  fsyncSync(folder);
  closeSync(folder);
}

/** What a server keeps on its own disk. */
export class DataFolder {
  readonly storeFile: string;
  /** Where a store is restored, before it gets its name. */
  readonly draftStoreFile: string;
  readonly adminFile: string;
  readonly masterKeyFile: string;
  /** There from the start of a restore or a move until its end. */
  readonly unfinishedFile: string;
  /** An operator puts the agent's tarballs here, for the bootstrap. */
  readonly releasesFolder: string;

  constructor(folder: string) {
    try {
      makeFolders(folder, 0o700);
      accessSync(folder, constants.W_OK);
    } catch (error) {
      // An empty folder in place of one that is in use would start an empty fleet. What another user's holds can't be seen.
      const advice = existsSync(`${folder}/`)
        ? 'Make it writable, or copy all of it to another disk and name the copy with --data-dir.'
        : 'Choose another --data-dir.';
      throw new TrueupError(
        'data-dir-unwritable',
        `The data folder ${folder} can't be written (${codeOf(error)}). ${advice}`,
      );
    }
    this.storeFile = path.resolve(folder, 'trueup.db');
    this.draftStoreFile = path.resolve(folder, 'restoring.db');
    this.adminFile = path.resolve(folder, 'admin.json');
    this.masterKeyFile = path.resolve(folder, 'master.key');
    this.unfinishedFile = path.resolve(folder, 'unfinished');
    this.releasesFolder = path.resolve(folder, 'releases');
  }

  hasStore(): boolean {
    return existsSync(this.storeFile);
  }

  /** A flag that was forgotten, or added too early, would start an empty fleet and replace admin.json. */
  refuseOtherDatabase(usesPostgres: boolean): void {
    if (usesPostgres && this.hasStore()) {
      throw new TrueupError(
        'wrong-database',
        `${this.storeFile} is a SQLite store. Move it with "trueup move-store", or leave out --database.`,
      );
    }
    if (!usesPostgres && !this.hasStore() && existsSync(this.adminFile) && existsSync(this.masterKeyFile)) {
      throw new TrueupError(
        'wrong-database',
        `There is no ${this.storeFile}, but a server has run here. Pass its --database, or name an empty --data-dir.`,
      );
    }
  }

  adoptDraftStore(): void {
    // The log of a store that was deleted would be replayed over this one.
    for (const ending of ['-wal', '-shm']) rmSync(this.storeFile + ending, { force: true });
    renameDurably(this.draftStoreFile, this.storeFile);
  }

  removeDraftStore(): void {
    for (const ending of ['', '-wal', '-shm', '.lock']) rmSync(this.draftStoreFile + ending, { force: true });
  }

  unfinished(): string | undefined {
    return existsSync(this.unfinishedFile) ? readFileSync(this.unfinishedFile, 'utf8') : undefined;
  }

  markUnfinished(text: string): void {
    writePrivately(this.unfinishedFile, text);
  }

  markFinished(): void {
    rmSync(this.unfinishedFile, { force: true });
    flushFolderOf(this.unfinishedFile);
  }

  /** Sets the store aside, so that no server starts on it by accident. */
  retireStore(): string {
    const retired = `${this.storeFile}.moved`;
    renameDurably(this.storeFile, retired);
    return retired;
  }

  /** It seals the CA's key and the secrets, so a copy of the store alone gives neither away. */
  masterKey(): Buffer | undefined {
    return existsSync(this.masterKeyFile) ? Buffer.from(readFileSync(this.masterKeyFile, 'utf8'), 'base64') : undefined;
  }

  writeMasterKey(key: Buffer = randomBytes(32)): Buffer {
    writePrivately(this.masterKeyFile, `${key.toString('base64')}\n`);
    return key;
  }

  removeMasterKey(): void {
    rmSync(this.masterKeyFile, { force: true });
  }

  adminToken(): string | undefined {
    try {
      const config: unknown = JSON.parse(readFileSync(this.adminFile, 'utf8'));
      return isJsonObject(config) && typeof config.token === 'string' ? config.token : undefined;
    } catch {
      return undefined;
    }
  }

  writeAdminConfig(config: AdminConfig): void {
    writePrivately(this.adminFile, `${JSON.stringify(config, null, 2)}\n`);
  }
}
