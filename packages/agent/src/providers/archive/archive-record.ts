import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { sha256 } from '@trueup/shared/digest';
import { codeOf } from '@trueup/shared/errors';
import type { Content } from '../../host/files/candidate-file.ts';
import { withPaths } from '../../host/files/managed-paths.ts';
import { writeFile } from '../../host/files/write-files.ts';
import { download } from '../../host/http.ts';
import type { ProviderContext } from '../provider.ts';
import type { ListedEntry } from './list-entries.ts';

export interface ArchiveManifest {
  /** The archive's digest and `strip`. Absent while unpacking is under way. */
  source?: string;
  entries: ListedEntry[];
  /** The folder itself was not there before. */
  madeFolder: boolean;
  /** Where the entries really are. Absent in a manifest of the first release, which also misread names that aren't UTF-8. */
  folder?: string;
}

export interface StoredManifest extends ArchiveManifest {
  /** By the file system's clock. Every file was as listed then. */
  writtenMs: number;
}

const manifestName = 'manifest.json';

/** What the agent keeps about one unpacked folder: what it put there, and the download, for repairs offline. */
export class ArchiveRecord {
  readonly #folder: string;

  constructor(
    name: string,
    private readonly context: ProviderContext,
  ) {
    this.#folder = `${context.stateDir}/archives/${sha256(name).slice(0, 32)}`;
  }

  /** Without one, the archive is compared with the folder again. */
  read(): StoredManifest | undefined {
    const path = `${this.#folder}/${manifestName}`;
    try {
      const manifest: ArchiveManifest | null = JSON.parse(readFileSync(path, 'utf8'));
      return manifest && Array.isArray(manifest.entries)
        ? { ...manifest, writtenMs: statSync(path).mtimeMs }
        : undefined;
    } catch (error) {
      if (error instanceof SyntaxError || codeOf(error) === 'ENOENT') return undefined;
      throw error;
    }
  }

  write(manifest: ArchiveManifest): Promise<void> {
    return this.#store(manifestName, JSON.stringify(manifest));
  }

  pathOfDownload(digest: string): string {
    return `${this.#folder}/${digest}`;
  }

  /** The path of the verified download. */
  async fetch(url: string, digest: string): Promise<string> {
    const path = this.pathOfDownload(digest);
    if (!existsSync(path)) await this.#store(digest, () => download({ url, sha256: digest }, this.context.signal));
    return path;
  }

  dropDownloadsBut(digest: string): void {
    for (const name of readdirSync(this.#folder)) {
      if (name !== manifestName && name !== digest) rmSync(`${this.#folder}/${name}`, { force: true });
    }
  }

  forget(): void {
    rmSync(this.#folder, { recursive: true, force: true });
  }

  #store(name: string, content: Content): Promise<void> {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const host = { root: this.#folder, run: this.context.run };
    return withPaths(host, (paths) => writeFile(paths, { path: `/${name}`, content, mode: 0o600 }));
  }
}
