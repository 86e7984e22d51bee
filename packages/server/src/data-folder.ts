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
  writeFileSync(`${file}.new`, text, { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
  const folder = openSync(path.dirname(file), 'r');
  fsyncSync(folder);
  closeSync(folder);
}

/** What a server keeps on its own disk. */
export class DataFolder {
  readonly storeFile: string;
  readonly adminFile: string;
  readonly masterKeyFile: string;
  /** An operator puts the agent's tarballs here, for the bootstrap. */
  readonly releasesFolder: string;

  constructor(folder: string) {
    try {
      makeFolders(folder, 0o700);
      accessSync(folder, constants.W_OK);
    } catch (error) {
      throw new TrueupError(
        'data-dir-unwritable',
        `The data folder ${folder} can't be written (${codeOf(error)}). Choose another --data-dir.`,
      );
    }
    this.storeFile = path.resolve(folder, 'trueup.db');
    this.adminFile = path.resolve(folder, 'admin.json');
    this.masterKeyFile = path.resolve(folder, 'master.key');
    this.releasesFolder = path.resolve(folder, 'releases');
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
