import { closeSync } from 'node:fs';
import { limits } from '@trueup/shared/limits';
import { displayUrl } from '@trueup/shared/outbound/login';
import type { BlobRef, Resource } from '@trueup/shared/protocol/catalog';
import { pathForChild, withPaths } from '../../host/files/managed-paths.ts';
import { kindOf, openFile } from '../../host/files/read-file.ts';
import { changeLine, pathDifference, realPathLine } from '../common/diff-lines.ts';
import { pathFootprint } from '../common/edges.ts';
import { textDiff } from '../common/text-diff.ts';
import { type Difference, defineProvider, Failure, type ProviderContext, type StateProvider } from '../provider.ts';
import { applyEntries } from './apply-entries.ts';
import { declaresContent, isReadable } from './file-content.ts';
import { type EntrySpec, type Mismatch, type ObservedEntry, observeEntries } from './observe-entry.ts';
import { specOf } from './ownership.ts';

function describeKind(spec: EntrySpec, { stats, target }: Mismatch): string[] {
  const old = target === undefined ? stats && kindOf(stats) : `link to ${target}`;
  if (spec.state === 'absent') return old === 'file' ? [] : [changeLine('kind', old, 'none')];
  if (spec.target === undefined) return target === undefined ? [] : [changeLine('kind', old, 'file')];
  return [
    old === 'file' ? changeLine('kind', old, `link to ${spec.target}`) : changeLine('target', target, spec.target),
  ];
}

function diff({ name, spec }: Resource<EntrySpec>, observed: ObservedEntry): Difference | Failure | undefined {
  const { mismatch, resolved } = observed;
  if (!mismatch) return undefined;
  const { stats, content, attributes } = mismatch;
  if (spec.onlyIfEmpty && stats?.size) return new Failure(`${name} was made empty, and has gained content since.`);
  const lines = [...realPathLine(resolved), ...describeKind(spec, mismatch), ...(attributes?.changes ?? [])];
  if (content && spec.url !== undefined && spec.state !== 'absent') lines.push(`content: from ${displayUrl(spec.url)}`);
  else if (content) lines.push(textDiff(resolved ?? name, content.before, content.after));
  const difference = pathDifference(spec.state === 'absent' ? 'delete' : stats ? 'update' : 'create', lines);
  const link = spec.state === 'absent' ? undefined : spec.target;
  return link === mismatch.target ? difference : { ...difference, redirects: true };
}

function keepContent(path: string, context: ProviderContext): Promise<BlobRef> {
  return withPaths(context, async (paths) => {
    const { fd } = openFile(paths.locate(path));
    try {
      return await context.blobs.keep({ realPath: pathForChild(fd) });
    } finally {
      closeSync(fd);
    }
  });
}

async function inverse(
  { name, spec }: Resource<EntrySpec>,
  { mismatch }: ObservedEntry,
  context: ProviderContext,
): Promise<EntrySpec | undefined> {
  if (!mismatch) return undefined;
  const { stats, target, content } = mismatch;
  if (!stats) {
    return declaresContent(spec) || spec.target !== undefined
      ? { state: 'absent' }
      : { state: 'absent', onlyIfEmpty: true };
  }
  if (target !== undefined) return { target };
  if (!stats.isFile()) return undefined;
  const canBeKept = isReadable(stats) && stats.size <= limits.revertedFileBytes;
  if (!content && !(declaresContent(spec) && canBeKept)) return { ...specOf(stats), onlyIfThere: true };
  if (!canBeKept) return undefined;
  const blob = await (Buffer.isBuffer(content?.before)
    ? context.blobs.keep(content.before)
    : keepContent(name, context));
  return { ...specOf(stats), blob };
}

/** Files and links. `cron` builds on it too. */
export const entryProvider: StateProvider<EntrySpec, ObservedEntry> = {
  kind: 'state',
  type: 'file',
  ...pathFootprint,
  bulk: true,
  observe: observeEntries,
  diff,
  apply: applyEntries,
  inverse,
  watchesFound: ({ resolved }) => (resolved === undefined ? [] : [{ path: resolved }]),
};

export const fileProvider = defineProvider(entryProvider);
export const symlinkProvider = defineProvider({ ...entryProvider, type: 'symlink' });
