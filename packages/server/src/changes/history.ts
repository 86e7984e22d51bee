import type { Rollout } from '@trueup/shared/api/rollouts';
import type { ReplyOf } from '@trueup/shared/api/routes';
import { limits } from '@trueup/shared/limits';
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import { numberIn, type PageRequest, readPage } from '../common/page.ts';
import { historyEntryOf, type RolloutRecord } from '../model/rollout.ts';
import { shownInputs } from '../rollouts/beside-inputs.ts';
import { describeRollout } from '../rollouts/describe.ts';
import type { Revision } from '../store/revisions.ts';
import type { Reads } from '../store/store.ts';

type File = Revision['files'][number];
type RevisionDiff = ReplyOf<'GET /namespaces/:namespace/revisions/:revision/diff'>;

export async function listHistory(
  store: Reads<'namespaces' | 'rollouts'>,
  namespace: string,
  page: PageRequest,
): Promise<ReplyOf<'GET /namespaces/:namespace/revisions'>> {
  const { revision } = await store.namespaces.get(namespace);
  const read = (limit: number) => store.rollouts.list(namespace, limit, numberIn(page.cursor));
  const { rows, nextCursor } = await readPage(page, read, ({ id }) => id);
  return { current: revision, history: rows.map(historyEntryOf), nextCursor };
}

/** By default the latest apply, since a rollback has no steps to show, and what goes on beside the history. */
export async function findRollout(
  store: Reads<'namespaces' | 'rollouts'>,
  namespace: string,
  id: number | undefined,
): Promise<ReplyOf<'GET /namespaces/:namespace/rollout'>> {
  const { rollouts } = store;
  if (id !== undefined) return { rollout: await describeRollout(store, await rollouts.get(namespace, id)) };
  const described = async (rollout: RolloutRecord | undefined): Promise<Rollout | undefined> =>
    rollout && describeRollout(store, rollout);
  return {
    rollout: await described((await rollouts.list(namespace, 100)).find(({ kind }) => kind === 'apply')),
    catchUp: await described(await rollouts.beside(namespace, 'catch-up')),
    inputs: await described(await shownInputs(store, namespace)),
  };
}

async function diffFile(
  store: Reads<'blobs'>,
  path: string,
  before: File | undefined,
  after: File | undefined,
): Promise<string> {
  const files = [before, after];
  if (before?.digest === after?.digest) return `executable: ${before?.executable} -> ${after?.executable}\n`;
  const summary = `${before?.size ?? 0} bytes -> ${after?.size ?? 0} bytes\n`;
  if (files.some((file) => file && file.size > limits.comparedFileBytes)) return summary;
  const blobs = await store.blobs.get(files.flatMap((file) => file?.digest ?? []));
  const [from = '', to = ''] = files.map((file) => blobs.get(file?.digest ?? '')?.toString());
  if (from.includes('\0') || to.includes('\0')) return summary;
  return (
    createTwoFilesPatch(path, path, from, to, undefined, undefined, {
      context: 3,
      timeout: 200,
      headerOptions: FILE_HEADERS_ONLY,
    }) ?? summary
  );
}

export async function diffRevisions(
  store: Reads<'revisions' | 'blobs'>,
  namespace: string,
  to: number,
  from = Math.max(0, to - 1),
): Promise<RevisionDiff> {
  const filesOf = async (number: number): Promise<Map<string, File>> =>
    new Map(number === 0 ? [] : (await store.revisions.get(namespace, number)).files.map((file) => [file.path, file]));
  const [later, earlier] = [await filesOf(to), await filesOf(from)];
  const files: RevisionDiff['files'] = [];
  for (const path of [...new Set([...earlier.keys(), ...later.keys()])].sort()) {
    const [before, after] = [earlier.get(path), later.get(path)];
    if (before?.digest === after?.digest && before?.executable === after?.executable) continue;
    files.push({
      path,
      action: !before ? 'create' : after ? 'update' : 'delete',
      diff: await diffFile(store, path, before, after),
    });
  }
  return { from, to, files };
}
