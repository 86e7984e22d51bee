// What a served file system was mounted with. The kernel doesn't tell, and fstab may be ahead of a mount that is busy.
// The notes lie in /run, so they end with the mounts themselves at a reboot.
import { type Host, withPaths } from '../../host/files/managed-paths.ts';
import { readText } from '../../host/files/whole-files.ts';
import { writeFile } from '../../host/files/write-files.ts';
import { isServed, type LiveMount } from '../../host/mount-table.ts';
import type { MountedWith } from './served-options.ts';

const notesFile = '/run/trueup-mounts.json';

/** By mount point. */
export type MountNotes = Record<string, MountedWith & Pick<LiveMount, 'number' | 'shown'>>;

export const readMountNotes = async (host: Host): Promise<MountNotes> =>
  JSON.parse((await readText(host, notesFile)) ?? '{}');

/** Undefined also if someone has mounted it anew since the note. */
function notedFor(live: LiveMount, notes: MountNotes): MountedWith | undefined {
  const note = notes[live.target];
  if (note?.number !== live.number || note.shown !== live.shown) return undefined;
  return { fstype: note.fstype, options: note.options };
}

/** For the mounts that the agent didn't make, such as those of the boot. It is in memory, since a preview writes nothing. */
const firstSeen: MountNotes = {};

/**
 * With no note, it is what fstab listed when the agent first saw this mount. A later edit of fstab has not reached the
 * mount, so to undo that edit takes no new one.
 */
export function mountedWith(
  name: string,
  live: LiveMount | undefined,
  listed: MountedWith | undefined,
  notes: MountNotes,
): MountedWith | undefined {
  if (!live || !isServed(live.fstype)) {
    delete firstSeen[live?.target ?? name];
    return undefined;
  }
  const noted = notedFor(live, notes) ?? notedFor(live, firstSeen);
  if (noted || !listed) return noted;
  firstSeen[live.target] = { ...listed, number: live.number, shown: live.shown };
  return undefined;
}

export async function noteMount(host: Host, live: LiveMount, { fstype, options }: MountedWith): Promise<void> {
  const { target, number, shown } = live;
  const content = JSON.stringify({ ...(await readMountNotes(host)), [target]: { fstype, options, number, shown } });
  // The options may hold a password.
  await withPaths(host, (paths) => writeFile(paths, { path: notesFile, content, mode: 0o600 }));
}
