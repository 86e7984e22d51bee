import { flush, flushFileSystems } from './flush.ts';
import { type Host, withPaths } from './managed-paths.ts';
import { readManagedFile } from './read-file.ts';
import { removeTree } from './remove-tree.ts';
import { writeFile, writeFiles } from './write-files.ts';

/** Undefined if the file doesn't exist. */
export function readText(host: Host, path: string): Promise<string | undefined> {
  return withPaths(host, (paths) => readManagedFile(paths, path)?.content.toString());
}

/** Makes each file hold its text, durably. A file whose text is undefined is removed. */
export function putTexts(host: Host, texts: Record<string, string | undefined>): Promise<void> {
  return withPaths(host, async (paths) => {
    const entries = Object.entries(texts);
    const writes = entries.flatMap(([path, content]) => (content === undefined ? [] : [{ path, content }]));
    const error = (await writeFiles(paths, writes)).find(Boolean);
    if (error) throw error;
    for (const [path, content] of entries) if (content === undefined) removeTree(paths.locate(path));
    await flush(paths);
  });
}

/** Rewrites a file that others edit too. It fails if one of them gets in between. */
export function editFile(host: Host, path: string, edit: (content: Buffer) => Buffer): Promise<void> {
  return withPaths(host, async (paths) => {
    const file = readManagedFile(paths, path);
    const before = file?.content ?? Buffer.alloc(0);
    const content = edit(before);
    if (content.equals(before)) return;
    await writeFile(paths, { path, content, follow: true, basedOn: file?.stats ?? null });
  });
}

/** Makes durable what a tool changed under /etc without a flush of its own, as `systemctl enable` does. */
export function flushSystemFiles(host: Host): Promise<void> {
  return withPaths(host, (paths) => flushFileSystems(host, [paths.openFolder('/etc').fd]));
}
