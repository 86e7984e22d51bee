// A restore or a move that is killed leaves an empty database. A server would take that for its first start, and serve an
// empty fleet with a new key. So each leaves a mark in the data folder for as long as it is not done.

import { randomId } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import type { DataFolder } from '../common/data-folder.ts';
import { StoreFault } from '../store/store-fault.ts';

type Command = 'restore' | 'move-store';

const commandIn = (mark: string): Command => (mark.startsWith('move-store') ? 'move-store' : 'restore');

/** Their last step gives the SQLite store its name, or takes it away. A kill after that leaves only the mark. */
const isDone = (folder: DataFolder, mark: string): boolean => folder.hasStore() === (commandIn(mark) === 'restore');

export function refuseUnfinishedLoad(folder: DataFolder): void {
  const mark = folder.unfinished();
  if (mark === undefined) return;
  if (isDone(folder, mark)) {
    folder.markFinished();
    return;
  }
  const command = commandIn(mark);
  const otherwise =
    command === 'restore'
      ? 'To start with an empty fleet instead, name another --data-dir.'
      : `To stay on SQLite instead, delete ${folder.unfinishedFile}.`;
  throw new TrueupError(
    'unfinished-load',
    `"trueup ${command}" did not finish in this data folder. Run it again. ${otherwise}`,
  );
}

/** `load` gets an id that is the same when it is run again after a kill. */
export async function markedAsUnfinished<Result>(
  folder: DataFolder,
  command: Command,
  load: (id: string) => Promise<Result>,
): Promise<Result> {
  const earlier = folder.unfinished();
  const mark = earlier?.startsWith(command) ? earlier : `${command} ${randomId()}\n`;
  folder.markUnfinished(mark);
  const result = await load(mark.trim()).catch((error: unknown) => {
    // A commit that met a fault may have gone through, and only this id lets the next try find that out.
    if (earlier === undefined && !(error instanceof StoreFault)) folder.markFinished();
    throw error;
  });
  folder.markFinished();
  return result;
}
