import { copyFileSync } from 'node:fs';
import path from 'node:path';
import { temporaryFolder } from './temporary-folder.ts';

/** The data folder of a further server: empty but for the first one's key. */
export function folderWithKeyOf({ dataDir }: { dataDir: string }): string {
  const folder = temporaryFolder();
  copyFileSync(path.join(dataDir, 'master.key'), path.join(folder, 'master.key'));
  return folder;
}
