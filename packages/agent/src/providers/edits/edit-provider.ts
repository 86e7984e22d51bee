import { canonicalJson } from '@trueup/shared/json';
import type { Resource } from '@trueup/shared/protocol/catalog';
import { withPaths } from '../../host/files/managed-paths.ts';
import { mapPaced } from '../../host/paced.ts';
import { differenceOf, failureTo, flushed, isExpected, needsOf } from '../files/path-batch.ts';
import { diffHeader } from '../files/text-diff.ts';
import { type Difference, Failure, nothing, type ProviderContext, type StateProvider } from '../provider.ts';
import { type Edit, formatSplice } from './edit.ts';
import { type Assignment, EditedFile, type EditSpec, type ObservedEdit } from './edited-file.ts';
import { type Task, writeEdits } from './write-edits.ts';

/** Gives a function that tells each resource of the batch where its edit goes, or throws. */
type Assign<Spec> = (
  resources: Resource<Spec>[],
  context: ProviderContext,
) => Promise<(resource: Resource<Spec>) => Assignment>;

export type AssignedEdit = ObservedEdit & { assignment: Assignment };

type EditProvider<Spec> = StateProvider<Spec, AssignedEdit>;

function diff(_resource: unknown, { path, splices, existed, remains, hadLines }: ObservedEdit): Difference | undefined {
  if (splices.length === 0) return undefined;
  const added = new Set(splices.flatMap((splice) => splice.added));
  const action = hadLines ? (added.size > 0 ? 'update' : 'delete') : 'create';
  // Lines that go with nothing in their place, such as the further matches of a `line`.
  const dropped = splices.flatMap((splice) => (splice.added.length === 0 ? splice.removed : []));
  const count = action === 'update' ? dropped.filter((text) => !added.has(text)).length : 0;
  const removes = count > 0 ? [`${count} other ${count === 1 ? 'line' : 'lines'} of ${path}`] : [];
  const lines = [diffHeader(path, existed, remains), ...splices.map(formatSplice)];
  return differenceOf(action, lines, existed && !remains ? [path] : removes);
}

/** A revert is about the same lines as the edit that it undoes. */
export const aliasOfEdit = ({ spec }: { spec: object }): string =>
  canonicalJson(Object.fromEntries(Object.entries(spec).filter(([field]) => field !== 'former')));

/** What the types that edit a part of a file have in common. */
export function editProvider<Spec extends EditSpec>(
  type: string,
  assign: Assign<Spec>,
): Omit<EditProvider<Spec>, 'lock' | 'needs' | 'provides'> {
  return {
    kind: 'state',
    type,
    needsRealMachine: false,
    async observe(resources, context) {
      const assignmentOf = await assign(resources, context);
      const files = new Map<string, EditedFile>();
      return withPaths(context, (paths) => {
        const observeOne = (resource: Resource<Spec>): AssignedEdit => {
          const assignment = assignmentOf(resource);
          const place = paths.follow(assignment.path);
          const file = files.get(place.path) ?? new EditedFile(place);
          files.set(place.path, file);
          return { ...file.edit(assignment), assignment };
        };
        return mapPaced(resources, observeOne, (error, { id }) => failureTo(`read the file of ${id}`, error));
      });
    },
    diff,
    apply: (work, context) =>
      withPaths(context, async (paths) => {
        const tasks = work.map(({ observed }): Task => ({ assignment: observed.assignment }));
        await writeEdits(paths, tasks);
        const results = tasks.map(({ failure }) => (failure instanceof Failure ? failure : {}));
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
    watchesFound: ({ path, assignment }) => (path === assignment.path ? [] : [{ path }]),
  };
}
