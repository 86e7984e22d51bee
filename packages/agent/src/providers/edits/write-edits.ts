import { mkdirSync, unlinkSync } from 'node:fs';
import { append } from '@trueup/shared/group-by';
import { setAttributesAt } from '../../host/files/attributes.ts';
import type { FileWrite } from '../../host/files/candidate-file.ts';
import type { ManagedPaths, Place } from '../../host/files/managed-paths.ts';
import { writeFiles } from '../../host/files/write-files.ts';
import { mapPaced } from '../../host/paced.ts';
import { failureTo } from '../common/batch.ts';
import { Failure } from '../provider.ts';
import { EditedFile, type EditRequest } from './edited-file.ts';

export interface Task {
  request: EditRequest;
  failure?: Failure;
}

interface PendingWrite {
  write: FileWrite;
  tasks: Task[];
}

function fail(error: unknown, task: Task): void {
  task.failure = failureTo(`edit ${task.request.path}`, error);
}

function makeFolder(place: Place, { fresh }: EditRequest): void {
  if (!fresh || place.paths.findFolder(place.folder)) return;
  const folder = place.paths.locate(place.folder);
  // A real machine's homes belong to its users, but a root folder starts empty.
  if (place.paths.host.root !== '/') place.paths.makeFolders(folder.folder);
  mkdirSync(folder.at, 0o700);
  folder.noteNew('dir');
  setAttributesAt(folder, fresh.folder);
  place.paths.changedFolders.add(folder.folder);
}

/** Reads the file afresh, since other batches may have edited it after it was observed. */
async function prepare(place: Place, group: Task[]): Promise<PendingWrite | undefined> {
  const file = new EditedFile(place);
  const changed = await mapPaced(group, (task) => file.edit(task.request).splices.length > 0, fail);
  const tasks = group.filter((_task, index) => changed[index]);
  const first = tasks[0]?.request;
  if (!first) return undefined;
  if (!file.exists) {
    unlinkSync(place.at);
    place.paths.changedFolders.add(place.folder);
    return undefined;
  }
  makeFolder(place, first);
  const write: FileWrite = {
    path: place.path,
    content: file.lines.toBuffer(),
    basedOn: file.stats ?? null,
    validators: [...new Set(tasks.flatMap((task) => task.request.spec.validate ?? []))],
    ...(!file.stats && first.fresh?.file),
  };
  return { write, tasks: group.filter((task) => !task.failure) };
}

/** One write for each file. Where a validator rejects several edits at once, halves are tried to find the bad ones. */
export async function writeEdits(paths: ManagedPaths, tasks: Task[]): Promise<void> {
  const groups = new Map<string, Task[]>();
  await mapPaced(tasks, (task) => append(groups, paths.follow(task.request.path).path, task), fail);

  const prepared = await mapPaced(
    [...groups],
    ([path, group]) => prepare(paths.locate(path), group),
    (error, [, group]) => void group.map((task) => fail(error, task)),
  );
  const pending = prepared.filter((each) => each !== undefined);
  const writes = pending.map(({ write }) => write);
  const errors = await writeFiles(paths, writes);

  for (const [index, { tasks: group }] of pending.entries()) {
    const error = errors[index];
    if (error?.code === 'rejected' && group.length > 1) {
      await writeEdits(paths, group.slice(0, group.length >> 1));
      await writeEdits(paths, group.slice(group.length >> 1));
    } else if (error) {
      for (const task of group) task.failure = new Failure(error.message);
    }
  }
}
