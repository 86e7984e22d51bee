import { type FSWatcher, watch } from 'node:fs';
import path from 'node:path';
import type { Cancel } from '@trueup/shared/clock';
import { codeOf } from '@trueup/shared/errors';

/**
 * Gives a hint when an entry of a folder changes. The folder need not exist, and may be deleted and made again.
 * Hints can be missed, as when inotify has no watch left, so callers also look now and then.
 */
export function watchFolder(folder: string, onHint: () => void): Cancel {
  let watcher: FSWatcher | undefined;
  const watchNearest = (watched: string, next?: string): void => {
    try {
      watcher = watch(watched, { persistent: false }, (_event, name) => {
        const moved = name === path.basename(watched) || name === next;
        if (moved) {
          watcher?.close();
          watchNearest(folder);
        }
        if (moved || next === undefined) onHint();
      }).on('error', onHint);
    } catch (error) {
      if (codeOf(error) === 'ENOENT' && watched !== '/') watchNearest(path.dirname(watched), path.basename(watched));
    }
  };
  watchNearest(folder);
  return () => watcher?.close();
}
