// The types that edit a part of a file share this provider. Each gives an `Edit`, which finds its own lines and says
// how to change them. Observing plays a batch's edits on a copy of the file in memory. Applying plays them again on a
// fresh copy, and writes each file once. A revert puts back only the lines that the edit replaced.
import { canonicalJson } from '@trueup/shared/json';
import type { Resource } from '@trueup/shared/protocol/catalog';
import { withPaths } from '../../host/files/managed-paths.ts';
import { mapPaced } from '../../host/paced.ts';
import { failureTo, flushed } from '../common/batch.ts';
import { pathDifference } from '../common/diff-lines.ts';
import { isExpected, needsOf } from '../common/edges.ts';
import { diffHeader } from '../common/text-diff.ts';
import { type Difference, nothing, type ProviderContext, type StateProvider } from '../provider.ts';
import { type Edit, formatSplice } from './edit.ts';
import { EditedFile, type EditRequest, type EditSpec, type ObservedEdit } from './edited-file.ts';
import { type Task, writeEdits } from './write-edits.ts';

/** Gives a function that tells each resource of the batch where its edit goes, or throws. */
type MakeRequests<Spec> = (
  resources: Resource<Spec>[],
  context: ProviderContext,
) => Promise<(resource: Resource<Spec>) => EditRequest>;

export type ObservedRequest = ObservedEdit & { request: EditRequest };

type EditProvider<Spec> = StateProvider<Spec, ObservedRequest>;

function diff(_resource: unknown, { path, splices, existed, remains, hadLines }: ObservedEdit): Difference | undefined {
  if (splices.length === 0) return undefined;
  const added = new Set(splices.flatMap((splice) => splice.added));
  const action = hadLines ? (added.size > 0 ? 'update' : 'delete') : 'create';
  // Lines that go with nothing in their place, such as the further matches of a `line`.
  const dropped = splices.flatMap((splice) => (splice.added.length === 0 ? splice.removed : []));
  const count = action === 'update' ? dropped.filter((text) => !added.has(text)).length : 0;
  const removes = count > 0 ? [`${count} other ${count === 1 ? 'line' : 'lines'} of ${path}`] : [];
  const lines = [diffHeader(path, existed, remains), ...splices.map(formatSplice)];
  return pathDifference(action, lines, existed && !remains ? [path] : removes);
}

/** A revert is about the same lines as the edit that it undoes. */
export const aliasOfEdit = ({ spec }: { spec: object }): string =>
  canonicalJson(Object.fromEntries(Object.entries(spec).filter(([field]) => field !== 'former')));

/** What the types that edit a part of a file have in common. */
export function editProvider<Spec extends EditSpec>(
  type: string,
  makeRequests: MakeRequests<Spec>,
): Omit<EditProvider<Spec>, 'lock' | 'needs' | 'provides'> {
  return {
    kind: 'state',
    type,
    needsRealMachine: false,
    async observe(resources, context) {
      const requestOf = await makeRequests(resources, context);
      const files = new Map<string, EditedFile>();
      return withPaths(context, (paths) => {
        const observeOne = (resource: Resource<Spec>): ObservedRequest => {
          const request = requestOf(resource);
          const place = paths.follow(request.path);
          const file = files.get(place.path) ?? new EditedFile(place);
          files.set(place.path, file);
          return { ...file.edit(request), request };
        };
        return mapPaced(resources, observeOne, (error, { id }) => failureTo(`read the file of ${id}`, error));
      });
    },
    diff,
    apply: (work, context) =>
      withPaths(context, async (paths) => {
        const tasks = work.map(({ observed }): Task => ({ request: observed.request }));
        await writeEdits(paths, tasks);
        const results = tasks.map(({ failure }) => failure ?? {});
        return flushed(paths, results);
      }),
    inverse: async ({ spec }, { former }) => former && { ...spec, former },
    watches: nothing,
    watchesFound: ({ path }) => [{ path }],
  };
}

interface PathSpec extends EditSpec {
  path: string;
  create?: boolean;
}

/** Only for previews. An edge on `path:` would tie every edit of a file to every other. */
const creationOf = (path: string): string => `creation-of:${path}`;

/** For the types that name their file in `path`. */
export function pathEditProvider<Spec extends PathSpec>(
  type: string,
  editOf: (resource: Resource<Spec>) => Edit,
): EditProvider<Spec> {
  const provider = editProvider<Spec>(type, async (_resources, context) => (resource) => {
    const { spec } = resource;
    const create = spec.create || isExpected(context, `path:${spec.path}`) || context.planned(creationOf(spec.path));
    return { spec, edit: editOf(resource), path: spec.path, create };
  });
  return {
    ...provider,
    lock: ({ spec }) => `path:${spec.path}`,
    needs: ({ spec }) => [...needsOf(spec.path), `path:${spec.path}`],
    provides: ({ spec }) => (spec.create && spec.state !== 'absent' ? [creationOf(spec.path)] : []),
    watches: ({ spec }) => [{ path: spec.path }],
    watchesFound: ({ path, request }) => (path === request.path ? [] : [{ path }]),
  };
}
