import { isUtf8 } from 'node:buffer';
import { posix } from 'node:path';
import { compareText, type JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { contentPath } from '@trueup/shared/site/references';
import type { Site, SourceFile } from '@trueup/shared/site/site';
import { printable, quote } from '@trueup/shared/site/wording';
import { CompileError } from './answer.ts';
import { type Parts, union } from './piece.ts';

/** Small text travels inside the policy, where a diff can show it. */
function withFile(parts: Parts, { bytes, digest, size }: SourceFile): Parts {
  if (parts.type === 'file' && bytes && size <= limits.inlineFileBytes && !bytes.includes(0) && isUtf8(bytes)) {
    return { ...parts, spec: { ...parts.spec, content: Buffer.from(bytes).toString() } };
  }
  return { ...parts, spec: { ...parts.spec, blob: { digest, size } }, blob: { digest, size } };
}

/** As `chmod X` would: the folder's permissions, without `x` unless the file has it. */
function fileMode(folderMode: unknown, executable: boolean): string {
  const mode = Number.parseInt(String(folderMode ?? '755'), 8) & (executable ? 0o777 : 0o666);
  return mode.toString(8).padStart(4, '0');
}

function treeOf(folder: Parts, source: string, site: Site): Parts[] {
  const prefix = source === '.' || source === 'files' ? '' : `${source}/`;
  const { mode, owner, group } = folder.spec;
  const ownership = { ...(owner === undefined ? {} : { owner }), ...(group === undefined ? {} : { group }) };
  const entry = (type: string, path: string, spec: JsonObject): Parts => {
    const name = posix.join(folder.name, path);
    const tags = union(folder.tags, [folder.id]);
    return { ...folder, id: `${type}:${name}`, type, name, spec: { ...ownership, ...spec }, tags };
  };
  const [folders, files] = [new Set<string>(), [] as Parts[]];
  for (const [whole, file] of site.files) {
    if (!whole.startsWith(prefix)) continue;
    const path = whole.slice(prefix.length);
    for (let above = posix.dirname(path); above !== '.'; above = posix.dirname(above)) folders.add(above);
    files.push(withFile(entry('file', path, { mode: fileMode(mode, file.executable) }), file));
  }
  if (files.length === 0) throw noSuch('folder', source, folder);
  const folderSpec: JsonObject = mode === undefined ? {} : { mode };
  return [folder, ...[...folders].sort(compareText).map((path) => entry('directory', path, folderSpec)), ...files];
}

export function noSuch(kind: 'file' | 'folder' | 'template', path: string, { id, place }: Parts): CompileError {
  const folder = kind === 'template' ? 'templates/' : 'files/';
  return new CompileError(place, `${printable(id)} needs the ${kind} ${quote(path)}, which is not under ${folder}.`);
}

/** Replaces `source` with what it names: text, a blob, or for a folder one more resource per entry. */
export function withSource(parts: Parts, site: Site): Parts[] {
  if (typeof parts.spec.source !== 'string' || site.providers.has(parts.type)) return [parts];
  const { source, ...spec } = parts.spec;
  const [path, plain] = [contentPath('files', String(source)), { ...parts, spec }];
  if (spec.state === 'absent') return [plain];
  if (parts.type === 'directory') return treeOf(plain, path, site);
  const file = site.files.get(path);
  if (!file) throw noSuch('file', path, parts);
  return [withFile(plain, file)];
}
